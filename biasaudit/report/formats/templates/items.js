// Item tables. Rows stay as data and one page is drawn at a time, so size does not slow the page.
const PAGE = 50;

function start(box) {
  const rows = JSON.parse(box.querySelector("script").textContent);
  const heads = [...box.querySelectorAll("th")];
  const [previous, next] = box.querySelectorAll(".pages button");
  const filter = box.querySelector("input");
  const collator = new Intl.Collator();
  let shown = rows;
  let first = 0;

  function draw() {
    const page = shown.slice(first, first + PAGE);
    box.querySelector("tbody").replaceChildren(...page.map((row) => {
      const line = document.createElement("tr");
      for (const value of row) {
        const cell = line.insertCell();
        cell.textContent = value ?? "";
        cell.className = typeof value === "number" ? "number" : value?.length > 30 ? "text" : "";
      }
      return line;
    }));
    box.querySelector("[role=status]").textContent =
      page.length ? `${first + 1} to ${first + page.length} of ${shown.length}` : "No item matches";
    previous.disabled = first === 0;
    next.disabled = first + PAGE >= shown.length;
  }

  function refresh() {
    const wanted = filter.value.trim().toLowerCase();
    shown = rows.filter((row) => row.some((v) => typeof v === "string" && v.toLowerCase().includes(wanted)));
    first = 0;
    draw();
  }

  heads.forEach((head, column) => head.addEventListener("click", () => {
    const sign = head.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    heads.forEach((each) => each.removeAttribute("aria-sort"));
    head.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    rows.sort(({ [column]: a }, { [column]: b }) => {
      if (a === null || b === null) return (a === null) - (b === null);
      return sign * (typeof a === "number" ? a - b : collator.compare(a, b));
    });
    refresh();
  }));
  filter.addEventListener("input", refresh);
  previous.addEventListener("click", () => { first -= PAGE; draw(); });
  next.addEventListener("click", () => { first += PAGE; draw(); });
  draw();
}

for (const box of document.querySelectorAll("details.items")) {
  box.addEventListener("toggle", () => start(box), { once: true });
}
