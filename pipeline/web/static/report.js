// Shows one view at a time, and filters and sorts the lists, as filters.py does for the console.
// The address's fragment holds it all: the view, then a question mark and the filters.
// The script reads the page's text and never makes markup from it.
const form = one("#filters");
const lists = { leads: one("#leads"), hosts: one("#hosts") };
const views = new Map(all("article").map((view) => [view.id, view]));
const tabs = all("nav a");
const leads = all("li[data-words]").map((row) => ({
  ...row.dataset,
  row,
  words: new Set(row.dataset.words.split(" ")),
}));
const known = new Set(leads.flatMap((lead) => [...lead.words]));
const hostRows = all("li", lists.hosts);
let appliedQuery;

// Without ids the browser does not jump to a fragment, and the page decides where to scroll.
for (const element of [...views.values(), ...Object.values(lists), ...all("#model")]) {
  element.dataset.name = element.id;
  element.removeAttribute("id");
}

const collator = new Intl.Collator("en", { numeric: true });
const ORDERS = {
  "": () => 0,
  earliest: (a, b) => a.start - b.start,
  latest: (a, b) => b.start - a.start,
  host: (a, b) => collator.compare(a.host, b.host),
  records: (a, b) => b.records - a.records,
};

// An address as a string of its family and its bits, so that a network is a prefix of it.
function bits(text) {
  const binary = (number, width) => number.toString(2).padStart(width, "0");
  if (/^\d+(\.\d+){3}$/.test(text)) return `4${text.split(".").map((part) => binary(+part, 8)).join("")}`;
  if (!/^[0-9a-f.]*:[0-9a-f.:]+$/.test(text) || !URL.canParse(`http://[${text}]`)) return undefined;
  const halves = new URL(`http://[${text}]`).hostname.slice(1, -1).split("::");
  const [head, tail = ""] = halves.map((half) =>
    (half.match(/\w+/g) ?? []).map((part) => binary(parseInt(part, 16), 16)).join(""),
  );
  return `6${head.padEnd(128 - tail.length, "0")}${tail}`;
}

// The words that a term stands for. Only an unfinished word stands for longer ones.
function meantBy(term) {
  if (/^[0-9a-f]{16}$/.test(term)) return [`#${term}`];
  if (known.has(term) || /^([a-z]+\/)?\d+$/.test(term)) return [term];
  const [address, length] = term.split("/");
  const network = bits(address)?.slice(0, 1 + Number(length || 128));
  return [...known].filter((word) => (network ? bits(word)?.startsWith(network) : word.startsWith(term)));
}

function applyFilters(query) {
  const given = new URLSearchParams(query);
  const [text, kind, order] = ["q", "kind", "order"].map((name) => given.get(name) ?? "");
  const levels = given.getAll("level");
  if (form.elements.q.value !== text) form.elements.q.value = text;
  [form.elements.kind.value, form.elements.order.value] = [kind, order];

  const terms = text.toLowerCase().split(/\s+/).filter((term) => term && term !== "-");
  let found = leads;
  for (const term of terms) {
    const words = meantBy(term.replace(/^-/, ""));
    found = found.filter((lead) => words.some((word) => lead.words.has(word)) !== term.startsWith("-"));
  }
  const ofLevels = found.filter((lead) => !levels.length || levels.includes(lead.level));
  const ofKind = found.filter((lead) => !kind || lead.kind === kind);
  for (const box of form.elements.level) {
    box.checked = levels.includes(box.value);
    box.nextElementSibling.textContent = ofKind.filter((lead) => lead.level === box.value).length;
  }
  for (const option of form.elements.kind) {
    option.text = option.text.replace(/\d+(?=\)$)/, ofLevels.filter((lead) => lead.kind === option.value).length);
  }

  const shown = new Set(ofLevels.filter((lead) => ofKind.includes(lead)).map((lead) => lead.id));
  for (const lead of leads) lead.row.hidden = !shown.has(lead.id);
  for (const mark of all("#overview .lanes a")) mark.toggleAttribute("hidden", !shown.has(mark.dataset.id));
  for (const row of hostRows) row.hidden = !row.dataset.leads.split(" ").some((id) => shown.has(id));
  lists.leads.append(...leads.toSorted(ORDERS[order] ?? ORDERS[""]).map((lead) => lead.row));
  const isNamed = (row) => terms.some((term) => row.dataset.names.split(" ").includes(term));
  lists.hosts.append(...hostRows.toSorted((a, b) => isNamed(b) - isNamed(a)));
  appliedQuery = query;
}

const fragment = (name) => `#${name}${appliedQuery ? `?${appliedQuery}` : ""}`;

function show() {
  const [name, query = ""] = (location.hash.slice(1) || "leads").split("?");
  if (form && query !== appliedQuery) applyFilters(query);
  const isTab = tabs.some((link) => link.hash === `#${name}`);
  const named = isTab ? undefined : (views.get(name) ?? views.get("unknown"));
  const tab = isTab ? name : named.dataset.tab;
  for (const [each, list] of Object.entries(lists)) list.hidden = each !== tab;
  for (const link of tabs) link.ariaCurrent = link.hash === `#${tab}` ? "page" : null;
  document.body.dataset.tab = tab;
  document.body.classList.toggle("reading", Boolean(named));

  const links = rowLinks();
  const kept = narrow.matches ? currentLink() : undefined; // the row to come back to
  const view = named ?? views.get((kept ?? links[0])?.parentElement.dataset.id);
  for (const each of views.values()) each.hidden = each !== view;
  one("#unknown-id").textContent = name;
  markCurrent(view?.dataset.name);
  if (view && isTab && !narrow.matches) history.replaceState(null, "", fragment(view.dataset.name));
  if (form && tab in lists) count(tab, links.length, lists[tab].children.length);
}

function count(tab, shown, total) {
  const noun = total === 1 ? tab.slice(0, -1) : tab;
  one("#shown").textContent = `${shown < total ? `${shown} of ` : ""}${total} ${noun}.`;
  one("#clear").hidden = shown === total;
  form.elements.order.disabled = tab !== "leads";
}

// After a link was followed: show what it named, and take the keyboard there.
function follow() {
  const fromList = document.activeElement.closest(".lists, .toolbar, nav");
  show();
  if (narrow.matches && !isReading()) currentLink()?.focus();
  else if (narrow.matches || !fromList) currentView()?.focus({ preventScroll: true });
  reveal();
}

function filterBy(query) {
  const tab = document.body.dataset.tab;
  history.replaceState(null, "", `#${tab}?${query}`);
  markCurrent(undefined);
  lists[tab].scrollTop = 0;
  show();
}

addEventListener("hashchange", follow);
addEventListener("click", (event) => {
  const target = event.target.closest("a")?.getAttribute("href");
  if (!target || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  location.hash = fragment(target.slice(1)); // so a link keeps the filters
});
form?.addEventListener("input", () => filterBy(new URLSearchParams([...new FormData(form)].filter(([, value]) => value))));
form?.addEventListener("submit", (event) => event.preventDefault());
one("#clear").addEventListener("click", () => filterBy(""));
listenForKeys((link) => {
  history.replaceState(null, "", fragment(link.parentElement.dataset.id));
  follow();
});
const linked = Boolean(location.hash);
show();
if (linked) reveal();
