"use strict";

// The list of cases: finding, sorting and choosing one.

const TRAITS = ["sampled", "flag", "flipped", "ruleError", "review"];
// Only so many rows are laid out at a time, so that a list of 100,000 stays quick.
const AT_ONCE = 100;
const classOf = (row) => row.label ?? row.predicted ?? "";

function unpack({ rows, first, words, scores, pictures, suggested, number }) {
  const names = Object.keys(scores);
  return rows.map(([name, label, predicted, reason, split, bits, ...values], at) => {
    const row = { name, place: first + at, pictures: pictures[first + at] ?? null, scores: {} };
    row.suggested = suggested[row.place] ?? null;
    const codes = { label, predicted, reason, split };
    for (const field in codes) row[field] = words[codes[field]] ?? null;
    names.forEach((score, place) => (row.scores[score] = values[place] ?? null));
    TRAITS.forEach((trait, bit) => (row[trait] = Boolean((bits >> bit) & 1)));
    row.outcome = label < 0 || number ? null : label === predicted ? "correct" : "misclassified";
    return row;
  });
}

const KINDS = {
  "": () => true,
  review: (row) => row.review,
  doubted: (row) => row.suggested !== null,
  misclassified: (row) => row.outcome === "misclassified",
  correct: (row) => row.outcome === "correct",
  flipped: (row) => row.flipped,
  flag: (row) => row.flag,
  ruleError: (row) => row.ruleError,
  pictured: (row) => row.pictures !== null,
  passes: (row) => Boolean(row.pictures?.passes),
  unseen: (row, marks) => !marks.of(row).seen,
  noted: (row, marks) => marks.of(row).note !== "",
};

function matching(wanted, marks) {
  const sought = wanted.search.trim().toLowerCase();
  return (row) => {
    const score = row.scores[wanted.score];
    return (
      (wanted.class === "" || classOf(row) === wanted.class) &&
      (!wanted.split || row.split === wanted.split) &&
      KINDS[wanted.kind](row, marks) &&
      (wanted.least === "" || (score !== null && score >= Number(wanted.least))) &&
      (wanted.most === "" || (score !== null && score <= Number(wanted.most))) &&
      (sought === "" || row.name.toLowerCase().includes(sought))
    );
  };
}

const byLabelDoubt = (a, b) => b.scores.label_doubt - a.scores.label_doubt;

function ordering(wanted, sign) {
  const alphabet = new Intl.Collator(undefined, { numeric: true }).compare;
  // Rows that lack the score come last, either way.
  const doubt = ({ scores }, way) =>
    scores[wanted.score] === null ? Number.MAX_SAFE_INTEGER : way * sign * scores[wanted.score];
  return {
    "": wanted.kind === "doubted" ? byLabelDoubt : () => 0,
    doubtful: (a, b) => doubt(a, -1) - doubt(b, -1),
    sure: (a, b) => doubt(a, 1) - doubt(b, 1),
    class: (a, b) => alphabet(classOf(a), classOf(b)),
    name: (a, b) => alphabet(a.name, b.name),
  }[wanted.sort];
}

function remark(row, ofReview) {
  if (row.predicted === null) return ofReview ? "needs a look, no prediction" : "skipped";
  if (row.suggested !== null) return `label doubted, looks like ${row.suggested}`;
  const verdict = ofReview ? (row.review ? "needs a look" : "accepted") : null;
  const wrong = row.outcome === "misclassified" && "wrong";
  return [verdict, ofReview && row.reason, wrong, row.flipped && "class flips"]
    .filter(Boolean)
    .join(", ") || (row.reason ?? "");
}

function caseBrowser(data) {
  const cases = unpack(data);
  const form = byId("case-filters");
  const list = byId("case-list");
  const body = list.querySelector("tbody");
  const { seen, note } = byId("case-marks").elements;
  const marks = readerMarks(data.key, showMarks);
  const show = caseViewer(data);
  const address = (row) => `#case=${encodeURIComponent(row.name)}`;
  let listed = [];
  let chosen = null;

  function tell() {
    const matches = `${counted(listed.length)} of ${counted(cases.length)} match.`;
    byId("case-count").textContent = matches;
    byId("case-seen").textContent = `${counted(marks.seen())} ticked off.`;
  }

  function showMarks() {
    body.querySelectorAll("input").forEach((box, place) => (box.checked = marks.of(listed[place]).seen));
    if (chosen) ({ seen: seen.checked, note: note.value } = marks.of(chosen));
    tell();
  }

  function tick(row, checked) {
    marks.set(row, { seen: checked });
    showMarks();
  }

  function line(row) {
    const short = row.name.length > 46 ? `${row.name.slice(0, 12)}\u2026${row.name.slice(-33)}` : row.name;
    const button = element("button", { type: "button", title: row.name, tabIndex: -1 }, short);
    const box = element("input", { type: "checkbox", checked: marks.of(row).seen, tabIndex: -1 });
    box.setAttribute("aria-label", `Seen: ${row.name}`);
    box.onchange = () => tick(row, box.checked);
    return element(
      "tr",
      { onclick: (event) => (event.target === box ? true : choose(row)) },
      element("td", {}, box),
      element("th", { scope: "row" }, button),
      ...[...(data.splits.length > 1 ? [row.split] : []), row.label, row.predicted].map((name) =>
        element("td", {}, name ?? DASH),
      ),
      element("td", { className: "n" }, precise(row.scores[form.elements.score.value])),
      element("td", {}, remark(row, data.review)),
    );
  }

  function layOut(count) {
    body.append(...listed.slice(body.rows.length, count).map(line));
  }

  // One row at a time takes the Tab key, so that a long list is one stop.
  function choose(row) {
    chosen = row;
    layOut(listed.indexOf(row) + 2);
    for (const [place, other] of [...body.rows].entries()) {
      const here = listed[place] === row;
      if (!here && !other.classList.contains("chosen")) continue;
      other.classList.toggle("chosen", here);
      other.querySelector("button").tabIndex = here ? 0 : -1;
      other.querySelector("button").setAttribute("aria-pressed", here);
    }
    show(row);
    if (!row) return;
    ({ seen: seen.checked, note: note.value } = marks.of(row));
    byId("case-link").href = address(row);
    const page = byId("case-page");
    if (page) page.href = `${page.dataset.home}/cases-${1 + Math.floor(row.place / page.dataset.size)}.html${address(row)}`;
  }

  function moveTo(place) {
    if (!listed[place]) return null;
    choose(listed[place]);
    const { offsetTop, offsetHeight } = body.rows[place];
    list.scrollTop = Math.min(Math.max(list.scrollTop, offsetTop + offsetHeight - list.clientHeight), offsetTop - 2 * offsetHeight);
    return body.rows[place];
  }

  function refresh() {
    const wanted = Object.fromEntries(new FormData(form));
    const score = data.scores[wanted.score];
    listed = cases.filter(matching(wanted, marks)).sort(ordering(wanted, score.doubt));
    body.replaceChildren();
    layOut(AT_ONCE);
    list.scrollTop = 0;
    byId("score-heading").textContent = capital(score.name);
    tell();
    choose(listed.slice(0, AT_ONCE).includes(chosen) ? chosen : listed[0]);
  }

  function showDoubted() {
    if (!byId("doubted-download")) return;
    form.reset();
    form.elements.kind.value = "doubted";
    form.elements.score.value = "label_doubt";
    chosen = null;
    refresh();
  }

  function follow() {
    if (location.hash === "#doubted-cases") showDoubted();
    const name = new URLSearchParams(location.hash.slice(1)).get("case");
    if (name === null) return;
    const row = cases.find((one) => one.name === name);
    form.reset();
    if (!row || row.place - data.first >= AT_ONCE) form.elements.search.value = name;
    chosen = row;
    refresh();
    moveTo(listed.indexOf(row));
    (row ? byId("case") : form).scrollIntoView();
  }

  body.addEventListener("keydown", (event) => {
    const at = listed.indexOf(chosen);
    const steps = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: body.rows.length - 1 };
    if (event.key === "x" && !event.ctrlKey && !event.metaKey) tick(chosen, !marks.of(chosen).seen);
    if (!(event.key in steps)) return;
    event.preventDefault();
    moveTo(steps[event.key])?.querySelector("button").focus({ preventScroll: true });
  });
  list.addEventListener("scroll", () => {
    const near = list.scrollTop + 2 * list.clientHeight > list.scrollHeight;
    if (near) layOut(body.rows.length + AT_ONCE);
  });
  seen.onchange = () => tick(chosen, seen.checked);
  note.oninput = () => marks.set(chosen, { note: note.value });
  byId("case-next").onclick = () => {
    tick(chosen, true);
    moveTo(listed.indexOf(chosen) + 1);
  };
  byId("case-download").onclick = () => downloadMarks(cases, marks);
  byId("doubted-download")?.addEventListener("click", () =>
    downloadDoubted(cases.filter(KINDS.doubted).sort(byLabelDoubt), marks),
  );
  const classes = [...new Set(cases.map(classOf))].filter(Boolean).sort((a, b) => a.localeCompare(b));
  form.elements.class.append(...classes.map((name) => element("option", { value: name }, name)));
  form.addEventListener("input", refresh);
  addEventListener("submit", (event) => event.preventDefault());
  addEventListener("hashchange", follow);
  refresh();
  if (!data.passes) showDoubted();
  follow();
}
