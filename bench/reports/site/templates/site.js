const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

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

// A row stays if, for each filter, it has one of the ticked values. The address holds the ticks.
const filters = document.querySelector(".filters");
if (filters) {
  const rows = [...document.querySelectorAll("tbody tr")];
  const facetsOf = new Map(rows.map((row) => [row, JSON.parse(row.dataset.facets)]));
  const menus = [...filters.querySelectorAll("details")];
  const asked = new URLSearchParams(location.search);
  for (const menu of menus) {
    const name = menu.dataset.facet;
    // A value that only the address has gets a box too, or it could not be seen or unticked.
    const values = [...rows.flatMap((row) => facetsOf.get(row)[name]), ...asked.getAll(name)];
    for (const value of [...new Set(values)].sort()) {
      const label = element("label");
      const checked = asked.getAll(name).includes(value);
      label.append(element("input", { type: "checkbox", name, value, checked }), value);
      menu.lastElementChild.append(label);
    }
  }
  const apply = () => {
    const ticked = new URLSearchParams(new FormData(filters));
    for (const menu of menus) {
      menu.querySelector("b").textContent = ticked.getAll(menu.dataset.facet).join(", ") || "all";
    }
    for (const [row, facets] of facetsOf) {
      row.hidden = [...ticked.keys()].some((name) => !facets[name].some((v) => ticked.has(name, v)));
    }
    for (const section of document.querySelectorAll("section")) {
      section.hidden = !section.querySelector("tbody tr:not([hidden])");
    }
    const shown = rows.filter((row) => !row.hidden).length;
    filters.querySelector("output").value = `${shown} of ${rows.length} rows`;
    filters.querySelector("button").hidden = !ticked.size;
    history.replaceState(null, "", Object.assign(new URL(location), { search: ticked }));
  };
  filters.addEventListener("change", apply);
  filters.querySelector("button").addEventListener("click", () => {
    for (const box of filters.querySelectorAll("input")) box.checked = false;
    apply();
  });
  document.addEventListener("click", ({ target }) => {
    for (const menu of menus) menu.open &&= menu.contains(target);
  });
  filters.hidden = false;
  apply();
}

{% include "copy.js" %}


// Paper cannot be unfolded.
addEventListener("beforeprint", () => {
  for (const details of document.querySelectorAll("section details")) details.open = true;
});
