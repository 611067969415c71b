// The server draws every page. This script only puts parts of a newer page in place of older ones,
// so that the queue stays current without losing what the user has selected or typed.
const POLL_MILLISECONDS = 500;
const HEALTH_POLLS = 10; // between two readings of the health page, whose times keep changing
const TYPING_MILLISECONDS = 150;
const ALWAYS = ["#tabs", "#problems"];
const LIST = ["#overview", "#shown", "#pages", "#leads", "#kind", "#verdict", "[id^=count-]"];
const filters = one("#filters");
const selectedBoxes = () => all("#leads :checked");
let polls = 1;
let visits = 0; // an answer is dropped if the user has gone elsewhere since it was asked for

async function fetchPage(address) {
  const response = await fetch(address);
  if (!response.headers.get("content-type").startsWith("text/html")) throw new Error("refused");
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

function replaceParts(page, selectors) {
  const selected = new Set(selectedBoxes().map((box) => box.value));
  const focusedRow = document.activeElement.closest("#leads li")?.dataset.id;
  for (const part of all(selectors.join())) {
    const newer = page.getElementById(part.id);
    const [unfolded, chosen] = [all("details", part).map((each) => each.open), part.value];
    // A menu may be open while it has the keyboard.
    if (!newer || part === document.activeElement || part.isEqualNode(newer)) continue;
    part.replaceChildren(...newer.childNodes);
    if (part.matches("select")) part.value = chosen;
    if (part.id !== "view") all("details", part).forEach((each, place) => (each.open = unfolded[place]));
  }
  document.title = page.title;
  if (!filters) return;
  for (const box of all("#leads input")) box.checked = selected.has(box.value);
  markCurrent(currentView()?.dataset.id);
  if (focusedRow) one(`#leads [data-id="${focusedRow}"] > a`)?.focus({ preventScroll: true });
  countSelected();
}

// The address names the open alert, so that Back, a reload or a copy shows the same one.
function nameOpenAlert() {
  const address = currentView()?.dataset.href;
  if (address && (!narrow.matches || isReading())) history.replaceState(null, "", address);
}

async function visit(address, { remember = false, parts = [] } = {}) {
  const number = ++visits;
  const page = await fetchPage(address).catch(() => null);
  if (number !== visits) return;
  if (!page?.getElementById("view")) return location.assign(address); // which shows what is wrong
  history[remember ? "pushState" : "replaceState"](null, "", address);
  document.body.classList.toggle("reading", page.body.classList.contains("reading"));
  one(".notice")?.remove();
  replaceParts(page, ["#view", ...parts]);
  nameOpenAlert();
  reveal();
}

async function keepCurrent() {
  try {
    const response = await fetch("/version");
    if (!response.ok) throw new Error("refused");
    const version = await response.text();
    const isDue = filters ? version !== document.body.dataset.version : one("#health") && polls++ % HEALTH_POLLS === 0;
    if (isDue) {
      const [number, address, shown] = [visits, location.href, currentView()?.dataset.id];
      const page = await fetchPage(address);
      if (number === visits && address === location.href) {
        const same = shown && shown === one("article", page)?.dataset.id;
        const view = same ? ["#evidence", "#decisions"] : ["#view"];
        replaceParts(page, [...ALWAYS, "#health", ...LIST, ...view]);
        document.body.dataset.version = page.body.dataset.version;
        nameOpenAlert();
      }
    }
    one("#offline").hidden = true;
  } catch {
    one("#offline").hidden = false;
  }
  setTimeout(keepCurrent, POLL_MILLISECONDS);
}

function countSelected() {
  const count = selectedBoxes().length;
  one("#selected").textContent = `${count} selected`;
  one("#select-all").checked = count > 0 && count === rowLinks().length;
}

function applyFilters() {
  const given = [...new FormData(filters)].filter(([, value]) => value);
  one("#leads").scrollTop = 0;
  return visit(`/?${new URLSearchParams(given)}`, { parts: LIST });
}

function startQueue() {
  let typing;
  const finishTyping = () => {
    clearTimeout(typing);
    return applyFilters();
  };
  filters.addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(applyFilters, TYPING_MILLISECONDS);
  });
  filters.addEventListener("submit", (event) => event.preventDefault());
  one("#leads").addEventListener("change", countSelected);
  one("#select-all").addEventListener("change", ({ target }) => {
    for (const box of all("#leads input")) box.checked = target.checked;
    countSelected();
  });
  addEventListener("click", (event) => {
    const link = event.target.closest("#leads li:not(.none) > a, #overview a");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    visit(link.getAttribute("href"), { remember: true });
  });
  addEventListener("popstate", () => location.reload());
  const keys = {
    x: () => currentLink()?.previousElementSibling.click(),
    v: () => one(selectedBoxes().length ? "#selection [name=note]" : "#view [name=note]")?.focus(),
    u: () => one(".notice button")?.click(),
  };
  listenForKeys((link) => visit(link.getAttribute("href")), keys, finishTyping);
  markCurrent(currentView()?.dataset.id);
  countSelected();
  nameOpenAlert();
  const [list, row] = [one("#leads"), currentLink()?.parentElement];
  if (row) list.scrollTop = row.offsetTop - list.offsetTop - list.clientHeight / 3;
}

if (filters) startQueue();
keepCurrent();
