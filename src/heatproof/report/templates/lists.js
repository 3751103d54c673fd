"use strict";

// The rows and lists that evidence/case_list.py packs, and how they are filtered and sorted.

function unpack({ rows, lists, words, scores, notes, pictures }) {
  const word = (code) => words[code] ?? null;
  const cases = new Map();
  for (const [place, name, label, predicted, split, verdict, wrong, stored, ...values] of rows) {
    const { scan = null, parts = [] } = pictures[place] ?? {};
    cases.set(place, {
      ...{ place, name, scan, panels: parts.flat(), notes: (notes[place] ?? []).map(word) },
      ...{ label: word(label), predicted: word(predicted), split: word(split), verdict: word(verdict) },
      wrong: wrong < 0 ? null : Boolean(wrong),
      isCut: stored > parts.length + Boolean(scan),
      scores: Object.fromEntries(Object.keys(scores).map((score, at) => [score, values[at] ?? null])),
    });
  }
  return lists.map((list) => {
    const ranks = new Map(list.places.map((place, at) => [place, at + 1]));
    return {
      ...list,
      rows: list.places.map((place) => cases.get(place)),
      rankOf: (row) => (list.name === "all" && ranks.has(row.place) ? row.place + 1 : ranks.get(row.place)),
      remarkOn: (row) => word(list.remarks[row.place]),
      besideOf: (row) => (list.beside[row.place] ?? []).map(([other, what]) => [cases.get(other), word(what)]),
    };
  });
}

const classOf = (row) => row.label ?? row.predicted ?? "";
const alphabet = new Intl.Collator(undefined, { numeric: true }).compare;

const KINDS = {
  "": () => true,
  wrong: (row) => row.wrong === true,
  right: (row) => row.wrong === false,
  maps: (row) => row.panels.length > 0,
  unseen: (row, marks) => !marks.of(row).seen,
  noted: (row, marks) => marks.of(row).note !== "",
};

function matching(wanted, marks) {
  const sought = wanted.search.trim().toLowerCase();
  return (row) => {
    const score = row.scores[wanted.score] ?? null;
    return (
      (wanted.class === "" || classOf(row) === wanted.class) &&
      (wanted.split === "" || row.split === wanted.split) &&
      KINDS[wanted.kind](row, marks) &&
      (wanted.least === "" || (score !== null && score >= Number(wanted.least))) &&
      (wanted.most === "" || (score !== null && score <= Number(wanted.most))) &&
      (sought === "" || row.name.toLowerCase().includes(sought))
    );
  };
}

function ordering(wanted, sign) {
  // Rows that lack the score come last, either way.
  const doubt = ({ scores }, way) =>
    scores[wanted.score] === null ? Number.MAX_SAFE_INTEGER : way * sign * scores[wanted.score];
  return {
    "": () => 0,
    doubtful: (a, b) => doubt(a, -1) - doubt(b, -1),
    sure: (a, b) => doubt(a, 1) - doubt(b, 1),
    class: (a, b) => alphabet(classOf(a), classOf(b)),
    name: (a, b) => alphabet(a.name, b.name),
  }[wanted.sort];
}
