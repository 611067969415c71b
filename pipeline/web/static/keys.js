"use strict";
// The keyboard, for a list beside a view. The script that follows says how a row is opened.
const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const narrow = matchMedia("(max-width: 860px)"); // a list or a view fits, but not both
const isReading = () => document.body.classList.contains("reading");
const rowLinks = () => all(".lists ol:not([hidden]) > li:not([hidden], .none) > a");
const currentLink = () => rowLinks().find((link) => link.hasAttribute("aria-current"));
const currentView = () => one(".views article:not([hidden])");

// Mark the open row. A list is one stop for the Tab key, however long it is.
function markCurrent(id) {
  for (const link of all(".lists li > a, #overview .lanes a")) {
    link.ariaCurrent = id && link.closest("[data-id]")?.dataset.id === id ? "true" : null;
  }
  const stop = currentLink() ?? rowLinks()[0];
  for (const link of rowLinks()) link.tabIndex = link === stop ? 0 : -1;
}

// After a view was opened: bring it into sight, and its row too.
function reveal() {
  if (narrow.matches && isReading()) return scrollTo(0, 0);
  const toolbar = one(".toolbar");
  if (toolbar.getBoundingClientRect().top < 0) toolbar.scrollIntoView();
  currentLink()?.scrollIntoView({ block: "nearest" });
}

function listenForKeys(openRow, more = {}, finishTyping = async () => {}) {
  function move(steps) {
    const links = rowLinks();
    const place = Math.min(links.length - 1, links.indexOf(currentLink()) + steps);
    const link = links[Math.max(0, place)];
    if (!link) return;
    markCurrent(link.parentElement.dataset.id);
    link.focus({ preventScroll: !narrow.matches });
    if (!narrow.matches || isReading()) openRow(link);
  }

  addEventListener("keydown", (event) => {
    const { key, target } = event;
    const search = one("#filters [type=search]");
    if (event.ctrlKey || event.metaKey || event.altKey || !search) return;
    const inList = Boolean(target.closest(".lists li"));
    if (target === search && (key === "Enter" || key === "ArrowDown")) finishTyping().then(() => move(0));
    else if (key === "Escape" && narrow.matches) one(".back", currentView() ?? document)?.click();
    else if (key === "Escape" && target !== search) move(0);
    else if (target.matches("select, input:not([type=checkbox])")) return;
    else if (key === "j" || (inList && key === "ArrowDown")) move(1);
    else if (key === "k" || (inList && key === "ArrowUp")) move(-1);
    else if (inList && key === "Home") move(-Infinity);
    else if (inList && key === "End") move(Infinity);
    else if (inList && key === "Enter" && !narrow.matches) currentView()?.focus({ preventScroll: true });
    else if (key === "/") search.select();
    else if (key in more) more[key]();
    else return;
    event.preventDefault();
  });
}

// Paper cannot be unfolded.
let folded = [];
addEventListener("beforeprint", () => {
  folded = all("details:not([open])");
  for (const each of folded) each.open = true;
});
addEventListener("afterprint", () => folded.forEach((each) => (each.open = false)));
document.body.classList.add("scripted");
