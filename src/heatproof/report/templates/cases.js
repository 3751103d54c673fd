"use strict";

// The case browser. Its state is the page's address: the list, the filters, the sort and the case.

// Only so many rows are laid out at a time, so that a list of 100,000 stays quick.
const AT_ONCE = 100;
// In milliseconds. A press that follows another this soon has not seen the case.
const DOUBLE_CLICK = 400;
const MOST_CLASSES = 2000;

function caseBrowser(data) {
  const lists = unpack(data);
  const everything = lists.find((one) => one.name === "all");
  const form = byId("case-filters");
  const fields = [...form.elements];
  const lines = byId("case-list");
  const { seen, note } = byId("case-marks").elements;
  const marks = readerMarks(data.key, showMarks);
  const show = caseViewer({ ...data, lists });
  let [list, listed, laidOut, chosen] = [null, [], [], null];
  let lastPress = -Infinity;

  const usual = (field) => field.options?.[0]?.value ?? "";

  function address() {
    const changed = fields.filter((field) => field.name === "list" || field.value !== usual(field));
    const pairs = [...changed.map((field) => [field.name, field.value]), ...(chosen ? [["case", chosen.name]] : [])];
    return `#${pairs.map(([name, value]) => `${name}=${encodeURIComponent(value)}`).join("&")}`;
  }

  // A click is a step that Back undoes. Typing and the arrow keys make too many.
  function record(isStep) {
    history[isStep && address() !== location.hash ? "pushState" : "replaceState"](address(), "", address());
  }

  function showMarks() {
    lines.querySelectorAll("input").forEach((box, at) => (box.checked = marks.of(laidOut[at]).seen));
    if (chosen) ({ seen: seen.checked, note: note.value } = marks.of(chosen));
    byId("case-seen").textContent = `${counted(list.rows.filter((row) => marks.of(row).seen).length)} ticked off.`;
  }

  function tick(row, checked) {
    marks.set(row, { seen: checked });
    showMarks();
  }

  function line(row) {
    const score = row.scores[form.elements.score.value] ?? null;
    const said = [row.label, row.predicted].filter((side) => side !== null).join(" \u2192 ");
    const short = row.name.length > 30 ? `\u2026${row.name.slice(-29)}` : row.name;
    const words = [
      element("strong", {}, short),
      element("span", { className: row.wrong ? "wrong" : "" }, said + (score === null ? "" : `, ${precise(score, 2)}`)),
      element("span", {}, list.remarkOn(row) ?? row.verdict ?? ""),
    ];
    const button = element("button", { type: "button", title: row.name, tabIndex: -1 });
    button.append(row.scan ? element("img", { src: row.scan, alt: "" }) : "", element("div", {}, ...words));
    button.onclick = () => moveTo(listed.indexOf(row), true);
    const box = element("input", { type: "checkbox", tabIndex: -1, ariaLabel: `Seen: ${row.name}` });
    box.onchange = () => tick(row, box.checked);
    return element("li", {}, box, button);
  }

  function layOut(start) {
    laidOut = listed.slice(start, start + AT_ONCE);
    lines.replaceChildren(...laidOut.map(line));
    lines.scrollTop = 0;
    byId("case-turn").hidden = listed.length <= AT_ONCE;
    byId("case-range").textContent = `${counted(start + 1)} to ${counted(start + laidOut.length)}`;
    for (const [id, to] of [["case-earlier", start - AT_ONCE], ["case-later", start + AT_ONCE]]) {
      Object.assign(byId(id), { disabled: !listed[to], onclick: () => moveTo(to, true) });
    }
  }

  // One row at a time takes the Tab key, so that a long list is one stop.
  function choose(row) {
    chosen = row;
    if (!laidOut.includes(row)) layOut(AT_ONCE * Math.floor(Math.max(0, listed.indexOf(row)) / AT_ONCE));
    lines.querySelectorAll("button").forEach((button, at) => {
      Object.assign(button, { tabIndex: laidOut[at] === row ? 0 : -1, ariaPressed: laidOut[at] === row });
    });
    show(row, list);
    showMarks();
    if (!row) return;
    const { offsetTop, offsetHeight } = lines.children[laidOut.indexOf(row)];
    lines.scrollTop = Math.min(Math.max(lines.scrollTop, offsetTop + offsetHeight - lines.clientHeight), offsetTop);
    byId("case-link").href = address();
    const page = byId("case-page");
    if (page) page.href = `${page.dataset.home}/cases-${1 + Math.floor(row.place / page.dataset.size)}.html${address()}`;
  }

  function moveTo(at, isStep) {
    if (!listed[at]) return;
    // The marks stay in view over a long case. The next one starts under them, where they are.
    scrollBy({ top: byId("case").getBoundingClientRect().top - byId("case-marks").getBoundingClientRect().top, behavior: "instant" });
    choose(listed[at]);
    record(isStep);
  }

  // The case that a link names is listed even if it no longer matches, as when it was ticked off.
  function refresh(named, earlier) {
    const wanted = Object.fromEntries(fields.map((field) => [field.name, field.value]));
    list = lists.find((one) => one.name === wanted.list);
    const matches = matching(wanted, marks);
    listed = list.rows.filter((row) => row === named || matches(row));
    listed.sort(ordering(wanted, data.scores[wanted.score]?.doubt ?? 0));
    laidOut = [];
    byId("case-about").textContent = list.text;
    byId("case-count").textContent = `${counted(listed.length)} of ${counted(list.rows.length)}.`;
    byId("case-elsewhere").hidden = listed.length > 0 || list === everything || !wanted.search;
    byId("case-elsewhere").href = `#list=all&search=${encodeURIComponent(wanted.search)}`;
    choose(named ?? (listed.includes(earlier) ? earlier : listed[0]));
  }

  function restore(hash) {
    const wanted = new URLSearchParams(hash.slice(1));
    const name = wanted.get("case");
    const linked = lists.find((one) => one.name === wanted.get("list"));
    if (!linked && (name !== null || wanted.has("list"))) wanted.set("list", "all");
    for (const field of fields) {
      field.value = wanted.get(field.name) ?? usual(field);
      if (field.selectedIndex < 0) field.value = usual(field);
    }
    const row = lists.find((one) => one.name === form.elements.list.value).rows.find((one) => one.name === name);
    if (name !== null && !row) form.elements.search.value = name;
    // A filter that hides cases must not be hidden itself.
    const fold = form.querySelector("details");
    fold.open ||= fields.some((field) => fold.contains(field) && field.value !== usual(field));
    refresh(row);
  }

  // The address of a section keeps the browser's state in the history, for a reload and for Back.
  function follow() {
    const isOwn = location.hash.includes("=");
    restore(isOwn ? location.hash : (history.state ?? (list ? address() : "")));
    if (!isOwn) return history.replaceState(address(), "");
    const besideList = byId("case").offsetLeft > byId("case-side").offsetLeft;
    byId(besideList || !location.hash.includes("case=") || !chosen ? "browser" : "case").scrollIntoView();
    record(false);
  }

  function offer(name, options) {
    form.elements[name].append(...options.map(([value, text]) => element("option", { value }, text)));
  }

  function offerEach(name, of) {
    const values = [...new Set(everything.rows.map(of))].filter(Boolean).sort(alphabet);
    form.elements[name].parentElement.hidden = values.length < 2 || values.length > MOST_CLASSES;
    offer(name, values.slice(0, MOST_CLASSES).map((value) => [value, value]));
  }

  lines.addEventListener("keydown", (event) => {
    const at = listed.indexOf(chosen);
    const steps = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: listed.length - 1 };
    if (event.key === "x" && !event.ctrlKey && !event.metaKey) tick(chosen, !marks.of(chosen).seen);
    if (!(event.key in steps)) return;
    event.preventDefault();
    moveTo(steps[event.key], false);
    lines.querySelector("[aria-pressed=true]").focus({ preventScroll: true });
  });
  seen.onchange = () => tick(chosen, seen.checked);
  note.oninput = () => marks.set(chosen, { note: note.value });
  byId("case-next").onkeydown = (event) => !(event.repeat && event.key === "Enter");
  byId("case-next").onclick = ({ detail, timeStamp }) => {
    if (detail > 1 || timeStamp - lastPress < DOUBLE_CLICK) return;
    lastPress = timeStamp;
    tick(chosen, true);
    moveTo(listed.indexOf(chosen) + 1, true);
  };
  byId("case-link").onclick = (event) => {
    if (event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    record(true);
  };
  byId("case-download").onclick = () => {
    const here = new Set(everything.rows.map((row) => row.name));
    const isWhole = listed.length === everything.rows.length;
    downloadList(list, listed, marks, isWhole ? marks.names().filter((name) => !here.has(name)) : []);
  };
  form.addEventListener("input", ({ target }) => {
    if (target.name === "list") restore(`#list=${target.value}`);
    else refresh(undefined, target.name === "sort" ? null : chosen);
    record(target.tagName === "SELECT");
  });
  addEventListener("submit", (event) => event.preventDefault());
  addEventListener("hashchange", follow);
  offer("list", lists.filter((one) => one.rows.length || one === everything).map((one) => [one.name, `${one.title} (${counted(one.rows.length)})`]));
  offerEach("class", classOf);
  offerEach("split", (row) => row.split);
  follow();
}
