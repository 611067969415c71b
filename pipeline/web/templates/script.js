"use strict";
// Shows one view at a time, named by the address's fragment, and filters and sorts the lists.
// It reads the page's text and never makes markup from it.
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const form = document.querySelector("#filters");
const lists = { leads: document.querySelector("#leads"), hosts: document.querySelector("#hosts") };
const leadRows = all("li[data-id]");
const narrow = matchMedia("(max-width: 860px)"); // a list or a view fits, but not both
const views = new Map(all("article").map((view) => [`#${view.id}`, view]));
const rowLinks = new Map(all(".lists li a").map((link) => [link.getAttribute("href"), link]));
const opened = {}; // the fragment of each tab's latest view
let tab = "leads";

// Without ids the browser does not jump to a fragment, and the page decides where to scroll.
for (const element of [...views.values(), ...Object.values(lists), ...all("#model")]) {
  element.dataset.name = element.id;
  element.removeAttribute("id");
}

const collator = new Intl.Collator("en", { numeric: true });
const ORDERS = {
  rank: () => 0,
  earliest: (a, b) => a.start - b.start,
  latest: (a, b) => b.start - a.start,
  host: (a, b) => collator.compare(a.host, b.host),
  records: (a, b) => b.records - a.records,
};

const shownLinks = () => (tab in lists ? all("li:not([hidden]) a", lists[tab]) : []);
const currentLink = () => shownLinks().find((link) => link.hasAttribute("aria-current"));

// A whole IPv4 address or port does not match a longer one: 10.0.0.1 is not 10.0.0.12.
function contains(text, word) {
  if (!/^(\d+(\.\d+){3}|[a-z]+\/\d+)$/.test(word)) return text.includes(word);
  return new RegExp(`(?<![\\d.])${word.replaceAll(".", "\\.")}(?!\\d)`).test(text);
}

function filter() {
  const chosen = new FormData(form);
  const [levels, kind] = [chosen.getAll("level"), chosen.get("kind")];
  const words = chosen.get("search").toLowerCase().split(/\s+/).filter((word) => /[^-]/.test(word));
  const matching = new Set();
  for (const row of leadRows) {
    const text = `${row.textContent} ${row.dataset.keywords}`.toLowerCase();
    const found = (word) => (word[0] === "-" ? !contains(text, word.slice(1)) : contains(text, word));
    const inLevels = !levels.length || levels.includes(row.dataset.level);
    row.hidden = !(inLevels && (!kind || kind === row.dataset.kind) && words.every(found));
    if (!row.hidden) matching.add(row.dataset.id);
  }
  for (const row of lists.hosts.children) {
    row.hidden = !row.dataset.leads.split(" ").some((id) => matching.has(id));
  }
  for (const mark of all("#overview .lanes a")) mark.hidden = !matching.has(mark.hash.slice(1));
  const order = ORDERS[chosen.get("order")];
  leadRows.sort(({ dataset: a }, { dataset: b }) => order(a, b) || a.rank - b.rank);
  lists.leads.append(...leadRows);
  lists[tab].scrollTop = 0;
  opened.leads = opened.hosts = undefined;
  history.replaceState(null, "", `#${tab}`);
  show();
}

function show() {
  const named = views.get(location.hash);
  const tabs = all("nav a");
  tab = named?.dataset.tab ?? tabs.find((link) => link.hash === location.hash)?.hash.slice(1) ?? "leads";
  const links = shownLinks();
  const fragment = named ? location.hash : (opened[tab] ?? links[0]?.getAttribute("href"));
  opened[tab] = fragment;

  document.body.dataset.tab = tab;
  document.body.classList.toggle("reading", Boolean(named));
  for (const [name, view] of views) view.hidden = name !== fragment;
  for (const link of [...tabs, ...rowLinks.values(), ...all("#overview .lanes a")]) {
    if ([fragment, `#${tab}`].includes(link.getAttribute("href"))) link.ariaCurrent = "true";
    else link.ariaCurrent = null;
  }
  // A list is one stop for the Tab key, however long it is.
  const stop = currentLink() ?? links[0];
  for (const link of links) link.tabIndex = link === stop ? 0 : -1;
  if (form && tab in lists) count(links.length, lists[tab].children.length);
  return named;
}

function count(shown, total) {
  const noun = total === 1 ? tab.slice(0, -1) : tab;
  document.querySelector("#shown").textContent = `${shown < total ? `${shown} of ` : ""}${total} ${noun}.`;
  document.querySelector("[type=reset]").hidden = shown === total;
  form.elements.order.disabled = tab !== "leads";
}

// After a link was followed: bring what it named into sight, and the keyboard with it.
function follow() {
  const fromList = document.activeElement.closest(".lists, .toolbar");
  const view = show();
  const link = currentLink();
  if (view && (narrow.matches || !fromList)) view.focus({ preventScroll: true });
  if (narrow.matches) {
    if (view) scrollTo(0, 0);
    else if (!fromList) link?.focus();
    return;
  }
  const toolbar = document.querySelector(".toolbar");
  if (toolbar.getBoundingClientRect().top < 0) toolbar.scrollIntoView();
  link?.scrollIntoView({ block: "nearest" });
}

function move(steps) {
  const links = shownLinks();
  const link = links[Math.max(0, Math.min(links.length - 1, links.indexOf(currentLink()) + steps))];
  if (!link) return;
  const fragment = link.getAttribute("href");
  if (narrow.matches && !views.has(location.hash)) opened[tab] = fragment;
  else history.replaceState(null, "", fragment);
  link.focus({ preventScroll: !narrow.matches });
  follow();
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || !form) return;
  const { key, target } = event;
  const inList = Boolean(target.closest(".lists li"));
  const search = form.elements.search;
  if (target === search) {
    if (key !== "Enter" && key !== "ArrowDown") return;
    move(0);
  } else if (target.matches("select")) return;
  else if (key === "j" || (inList && key === "ArrowDown")) move(1);
  else if (key === "k" || (inList && key === "ArrowUp")) move(-1);
  else if (inList && (key === "Home" || key === "End")) move(key === "Home" ? -Infinity : Infinity);
  else if (inList && key === "Enter" && !narrow.matches) views.get(opened[tab]).focus({ preventScroll: true });
  else if (key === "Escape" && narrow.matches) location.hash = tab;
  else if (key === "Escape") move(0);
  else if (key === "/") search.select();
  else return;
  event.preventDefault();
}

document.body.classList.add("scripted");
addEventListener("hashchange", follow);
addEventListener("keydown", onKey);
form?.addEventListener("input", filter);
form?.addEventListener("submit", (event) => event.preventDefault());
form?.addEventListener("reset", () => setTimeout(filter)); // the fields are cleared after the event
if (show()) follow();
