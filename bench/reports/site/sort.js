// A header sorts its table. Cells without a figure stay last in either direction.
for (const header of document.querySelectorAll("th")) {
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
