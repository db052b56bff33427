// A header sorts its table. Cells without a figure stay last in either direction.
for (const header of document.querySelectorAll("th:has(button)")) {
  header.addEventListener("click", () => {
    const body = header.closest("table").tBodies[0];
    const cellOf = (row) => row.cells[header.cellIndex];
    const isNumeric = [...body.rows].some((row) => "value" in cellOf(row).dataset);
    const before = header.getAttribute("aria-sort");
    const descending = before ? before === "ascending" : isNumeric && header.textContent !== "Rank";
    const compare = (one, other) => {
      const [a, b] = [cellOf(one), cellOf(other)];
      const missing = ("value" in b.dataset) - ("value" in a.dataset);
      const order = isNumeric
        ? a.dataset.value - b.dataset.value || 0
        : a.textContent.localeCompare(b.textContent, undefined, { numeric: true });
      return missing || (descending ? -order : order);
    };
    for (const other of header.parentElement.cells) other.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", descending ? "descending" : "ascending");
    body.append(...[...body.rows].sort(compare));
  });
}

// Each filter offers the values on the page. A table without a matching row is hidden.
const filters = document.querySelector(".filters");
if (filters) {
  const rows = [...document.querySelectorAll("tbody tr")];
  const selects = [...filters.querySelectorAll("select")];
  const valueOf = (row, name) => row.closest(`[data-${name}]`).dataset[name];
  for (const select of selects) {
    const values = new Set(rows.map((row) => valueOf(row, select.name)));
    select.append(...[...values].sort().map((value) => new Option(value, value)));
  }
  const apply = () => {
    for (const row of rows) {
      row.hidden = selects.some(({ name, value }) => value && valueOf(row, name) !== value);
    }
    for (const section of document.querySelectorAll("section")) {
      section.hidden = !section.querySelector("tbody tr:not([hidden])");
    }
    const shown = rows.filter((row) => !row.hidden).length;
    filters.querySelector("output").value = `${shown} of ${rows.length} rows`;
  };
  filters.addEventListener("change", apply);
  filters.hidden = false;
  apply();
}
