"use strict";

// Underlines the first use of each term in a section, and again in each fold, which is read apart.
function markTerms(terms) {
  for (const part of document.querySelectorAll("#verdict, section, details")) {
    const unmarked = new Map(terms.map(([pattern, meaning]) => [new RegExp(pattern, "i"), meaning]));
    const walker = document.createTreeWalker(part, NodeFilter.SHOW_TEXT);
    while (unmarked.size && walker.nextNode()) {
      const text = walker.currentNode;
      const parent = text.parentElement;
      if (!parent.closest("p, h3, figcaption, thead th")) continue;
      if (parent.closest("a, code, button, .term, .name, .about, .status, [id^=case-], #case")) continue;
      if (parent.closest("#verdict, section, details") !== part) continue;
      const found = [...unmarked.keys()].map((pattern) => [pattern.exec(text.data), pattern]).filter(([match]) => match);
      if (!found.length) continue;
      const [match, pattern] = found.sort(([one], [other]) => one.index - other.index)[0];
      const term = element("span", { className: "term", tabIndex: 0 });
      term.setAttribute("aria-description", unmarked.get(pattern));
      unmarked.delete(pattern);
      const word = text.splitText(match.index);
      word.splitText(match[0].length);
      word.replaceWith(term);
      term.append(word);
    }
  }
}

// One box for all meanings, which is kept inside the window.
function explainTerms() {
  const box = element("div", { id: "meaning", role: "tooltip", hidden: true });
  document.body.append(box);
  const show = ({ target }) => {
    if (target === box) return;
    box.hidden = !target.matches?.(".term");
    if (box.hidden) return;
    box.textContent = target.getAttribute("aria-description");
    const { left, top, bottom } = target.getBoundingClientRect();
    const fitsBelow = bottom + box.offsetHeight < innerHeight;
    const furthest = document.documentElement.clientWidth - box.offsetWidth - 8;
    box.style.left = `${scrollX + Math.max(8, Math.min(left, furthest))}px`;
    box.style.top = `${scrollY + (fitsBelow ? bottom : top - box.offsetHeight)}px`;
  };
  // Not mouseover: a page that moves under a resting pointer must not close the keyboard's box.
  for (const kind of ["mousemove", "focusin", "click"]) addEventListener(kind, show);
  addEventListener("keydown", ({ key }) => {
    if (key === "Escape") box.hidden = true;
  });
}
