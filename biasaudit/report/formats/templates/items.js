// Item tables. Rows stay as data and one page is drawn at a time, so size does not slow the page.
const PAGE = 50;
const LONG_TEXT = 30;
const collator = new Intl.Collator();

function cellClass(value) {
  if (typeof value === "number") return "number";
  if (value?.length > LONG_TEXT) return "text";
  return "";
}

function drawRow(row) {
  const line = document.createElement("tr");
  for (const value of row) {
    const cell = line.insertCell();
    cell.textContent = value ?? "";
    cell.className = cellClass(value);
  }
  return line;
}

function holdsText(row, wanted) {
  return row.some((value) => typeof value === "string" && value.toLowerCase().includes(wanted));
}

// Empty cells go last, whichever the direction is.
function compareCells(a, b, ascending) {
  if (a === null && b === null) return 0;
  if (a === null) return 1;
  if (b === null) return -1;
  const order = typeof a === "number" ? a - b : collator.compare(a, b);
  return ascending ? order : -order;
}

function start(box) {
  const rows = JSON.parse(box.querySelector("script").textContent);
  const heads = [...box.querySelectorAll("th")];
  const [previous, next] = box.querySelectorAll(".pages button");
  const filter = box.querySelector("input");
  let shown = rows;
  let first = 0;

  function draw() {
    const page = shown.slice(first, first + PAGE);
    box.querySelector("tbody").replaceChildren(...page.map(drawRow));
    box.querySelector("[role=status]").textContent =
      page.length ? `${first + 1} to ${first + page.length} of ${shown.length}` : "No item matches";
    previous.disabled = first === 0;
    next.disabled = first + PAGE >= shown.length;
  }

  function refresh() {
    const wanted = filter.value.trim().toLowerCase();
    shown = rows.filter((row) => holdsText(row, wanted));
    first = 0;
    draw();
  }

  heads.forEach((head, column) => head.addEventListener("click", () => {
    const ascending = head.getAttribute("aria-sort") !== "ascending";
    heads.forEach((other) => other.removeAttribute("aria-sort"));
    head.setAttribute("aria-sort", ascending ? "ascending" : "descending");
    rows.sort((a, b) => compareCells(a[column], b[column], ascending));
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
