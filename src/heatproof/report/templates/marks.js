"use strict";

// A reader's ticks and notes. The browser keeps them, by the name of the image.

// `changed` is called when another tab may have changed them.
function readerMarks(run, changed) {
  const key = `heatproof:${run}`;
  let marks = new Map();
  // A browser may refuse to store anything for a file. These then last as long as the page.
  const unsaved = new Map();

  function stored(step) {
    try {
      step();
    } catch {
      byId("marks-lost").hidden = false;
    }
  }

  function read() {
    stored(() => (marks = new Map(JSON.parse(localStorage.getItem(key) ?? "[]"))));
    for (const [name, change] of unsaved) marks.set(name, { ...marks.get(name), ...change });
    return marks;
  }

  for (const event of ["storage", "focus", "pageshow"]) {
    addEventListener(event, () => {
      read();
      changed();
    });
  }
  read();
  return {
    of: (row) => ({ seen: false, note: "", ...marks.get(row.name) }),
    seen: () => [...marks.values()].filter((mark) => mark.seen).length,
    names: () => [...read().keys()],
    set(row, change) {
      unsaved.set(row.name, { ...unsaved.get(row.name), ...change });
      read();
      stored(() => {
        localStorage.setItem(key, JSON.stringify([...marks]));
        unsaved.clear();
      });
    },
  };
}

// With an apostrophe before text that a spreadsheet would evaluate.
function csvCell(value) {
  if (typeof value !== "string") return value ?? "";
  const text = /^(\s*[=+\-@]|[\t\r])/.test(value) ? `'${value}` : value;
  return `"${text.replaceAll('"', '""')}"`;
}

function download(file, header, lines) {
  const text = [`\ufeff${header}`, ...lines.map((cells) => cells.map(csvCell).join(",")), ""].join("\r\n");
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  element("a", { href, download: file }).click();
}

// `elsewhere` are the names of further images that have marks: a large run has several pages.
function downloadList(list, rows, marks, elsewhere) {
  const header = ["rank,image,label,predicted,confidence,seen,note,split,verdict,remark", ...Object.keys(list.columns)];
  const lines = [...rows, ...elsewhere.map((name) => ({ name }))].map((row) => {
    const { seen, note } = marks.of(row);
    return [
      ...[list.rankOf(row), row.name, row.label, row.predicted, row.scores?.confidence],
      ...[seen ? "yes" : "no", note, row.split, row.verdict, list.remarkOn(row)],
      ...Object.values(list.columns).map((values) => values[row.place]),
    ];
  });
  download(list.name === "all" ? "marks.csv" : `marks-${list.name}.csv`, header.join(","), lines);
}
