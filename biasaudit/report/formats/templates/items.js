// Item tables. Rows stay as data and one page is drawn at a time, so size does not slow the page.
const PAGE = 50;
const collator = new Intl.Collator();

// A long text is cut to a few lines, and a click shows all of it.
function drawRow(row, heads, texts) {
  const line = document.createElement("tr");
  row.forEach((value, column) => {
    const cell = line.insertCell();
    const content = cell.appendChild(document.createElement("span"));
    content.textContent = value ?? "";
    content.dir = "auto";
    cell.dataset.label = heads[column].textContent;
    cell.className = heads[column].className;
    if (typeof value === "number") cell.classList.add("number");
    else if (column < texts || value?.length > 40) cell.classList.add("text");
    cell.addEventListener("click", () => cell.classList.toggle("whole"));
  });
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
  const filter = box.querySelector("input[type=search]");
  const category = box.querySelector("select");
  let shown = rows;
  let first = 0;

  function draw() {
    const page = shown.slice(first, first + PAGE);
    box.querySelector("tbody").replaceChildren(...page.map((row) => drawRow(row, heads, box.dataset.texts)));
    box.querySelector("[role=status]").textContent =
      page.length ? `${first + 1} to ${first + page.length} of ${shown.length}` : "No item matches";
    previous.disabled = first === 0;
    next.disabled = first + PAGE >= shown.length;
  }

  function refresh() {
    const wanted = filter.value.trim().toLowerCase();
    shown = rows.filter((row) => holdsText(row, wanted));
    if (category?.value) shown = shown.filter((row) => row[box.dataset.category] === category.value);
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
  if (category) {
    const names = new Set(rows.map((row) => row[box.dataset.category]).filter(Boolean));
    category.append(...[...names].sort(collator.compare).map((name) => new Option(name, name)));
    category.addEventListener("change", refresh);
  }
  previous.addEventListener("click", () => { first -= PAGE; draw(); });
  next.addEventListener("click", () => { first += PAGE; draw(); });
  draw();
}

for (const box of document.querySelectorAll("details.items")) {
  box.addEventListener("toggle", () => start(box), { once: true });
}

// Paper has no folds. The tables of every item are left out, as they can be thousands of pages.
let opened = [];
addEventListener("beforeprint", () => {
  opened = [...document.querySelectorAll("details:not(.items, [open])")];
  for (const fold of opened) fold.open = true;
});
addEventListener("afterprint", () => {
  for (const fold of opened) fold.open = false;
});
