"use strict";

function unfoldForPrint() {
  let opened = [];
  addEventListener("beforeprint", () => {
    opened = [...document.querySelectorAll("details:not([open])")];
    for (const fold of opened) fold.open = true;
  });
  addEventListener("afterprint", () => {
    for (const fold of opened) fold.open = false;
  });
}

// Phones hide their scroll bars, so a table that is cut off must say so.
function tellOfHiddenColumns() {
  const frames = [...document.querySelectorAll(".scroll")];
  const tell = () => {
    for (const frame of frames) {
      frame.previousElementSibling.hidden = frame.scrollWidth <= frame.clientWidth + 1;
    }
  };
  const watcher = new ResizeObserver(() => requestAnimationFrame(tell));
  for (const frame of frames) {
    frame.before(element("p", { className: "sideways note" }, "Scroll sideways for more columns \u2192"));
    watcher.observe(frame);
    watcher.observe(frame.firstElementChild);
  }
  tell();
}

// A link lands on its picture, though that lies in a fold.
function landOn(hash) {
  const target = byId(hash.slice(1));
  if (!target) return;
  for (let fold = target.closest("details"); fold; fold = fold.parentElement.closest("details")) {
    fold.open = true;
  }
  target.scrollIntoView();
}

function followLinks() {
  addEventListener("hashchange", () => landOn(location.hash));
  // A second click on one link changes no address.
  addEventListener("click", ({ target }) => {
    if (target.closest("a")?.getAttribute("href") === location.hash) landOn(location.hash);
  });
  landOn(location.hash);
}

// On a phone the bar is wider than the screen, and scrolls to the section in view.
function showPlaceInBar(bar) {
  const links = [...bar.querySelectorAll("a[href^='#']")];
  let current;
  const show = () => {
    const isReached = (link) => byId(link.hash.slice(1)).getBoundingClientRect().top < innerHeight / 3;
    const reached = links.findLast(isReached) ?? links[0];
    if (reached === current) return;
    current?.removeAttribute("aria-current");
    (current = reached).setAttribute("aria-current", "true");
    bar.scrollLeft = reached.offsetLeft - (bar.clientWidth - reached.offsetWidth) / 2;
  };
  addEventListener("scroll", show, { passive: true });
  show();
}

unfoldForPrint();
if (byId("verdict")) {
  markTerms(JSON.parse(byId("terms").textContent));
  explainTerms();
  showPlaceInBar(document.querySelector("nav > div"));
}
if (byId("case-data")) caseBrowser(JSON.parse(byId("case-data").textContent));
tellOfHiddenColumns();
followLinks();
