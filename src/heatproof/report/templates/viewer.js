"use strict";

// One case: what is known of it, the images beside it, and its panels of pictures.

function tile({ caption, map, image, regions, badge }, under) {
  const scan = image ?? under;
  const layer = (src, className, alt = "") => (src ? element("img", { src, className, alt }) : "");
  const layers = [layer(scan, "", oneLine(caption)), layer(map, "map"), layer(regions, "region")];
  return element(
    "div",
    { className: "tile" },
    scan ? element("div", { className: "stack" }, ...layers) : "",
    element("span", {}, caption),
    badge ? element("span", { className: `status ${badge[0]}` }, badge[1]) : "",
  );
}

function bars({ classes, series }) {
  const span = (className, from, to) => {
    const node = element("div", { className });
    node.style.left = `${100 * Math.min(from, to)}%`;
    node.style.width = `${100 * Math.abs(to - from)}%`;
    return node;
  };
  const track = ({ name, values, rival }, at, place) => {
    // The margin fills the gap from the shorter of the two bars to the longer.
    const shorter = values[0] < values[rival] ? 0 : rival;
    const parts = [span(`bar-${at}`, 0, values[place]), element("span", { title: name }, fixed(values[place]))];
    if (place === shorter) parts.push(span("margin", values[0], values[rival]));
    return element("div", { className: "track" }, ...parts);
  };
  const cells = classes.flatMap((name, place) => [
    element("div", {}, name),
    element("div", {}, ...series.map((one, at) => track(one, at, place))),
  ]);
  const key = (className, name) => element("span", { className: "legend" }, element("i", { className }), ` ${name}`);
  const margins = series.map((one) => `${signed(one.margin)} in the ${one.name}`).join(" and ");
  const legend = [...series.map((one, at) => key(`bar-${at}`, one.name)), key("margin", "margin")];
  return [
    element("div", { className: "bars", id: "case-bars" }, ...cells),
    element("p", { className: "note" }, ...legend, `The margin of ${classes[0]} over its strongest rival is ${margins}.`),
  ];
}

const labelled = (row) => [row.label === null ? "No label" : `Label: ${row.label}`, row.split && `split: ${row.split}`].filter(Boolean).join(", ");

function facts(row) {
  const confidence = row.scores.confidence ?? null;
  const sure = confidence === null ? "" : `, with confidence ${precise(confidence, 2)}`;
  const outcome = { true: " That is wrong.", false: " That is right." }[row.wrong] ?? "";
  const predicted = row.predicted === null ? "" : ` Predicted: ${row.predicted}${sure}.${outcome}`;
  return `${labelled(row)}.${predicted}${row.verdict ? ` Review: ${row.verdict}.` : ""}`;
}

function caseViewer({ lists, withoutMaps }) {
  const [slices, opacity] = [byId("slices"), byId("case-opacity")];
  const showSlices = sliceViewer(slices);
  const opened = new Set();
  opacity.oninput = ({ target }) => byId("case").style.setProperty("--opacity", target.value / 100);

  function panel({ title, tiles = [], note, image, folded, ...more }, scan) {
    const parts = [
      tiles.length ? element("div", { className: "tiles" }, ...tiles.map((one) => tile(one, image ?? scan))) : "",
      ...(more.bars ? bars(more.bars) : []),
      more.volume ? slices : "",
      note ? element("p", { className: "note" }, note) : "",
    ];
    if (!folded) return element("div", { className: "panel" }, title ? element("h4", {}, title) : "", ...parts);
    const fold = element("details", { open: opened.has(title) }, element("summary", {}, title), ...parts);
    fold.ontoggle = () => opened[fold.open ? "add" : "delete"](title);
    return fold;
  }

  // Each other image once, with what the reader's own list says of it.
  function besides(row, list) {
    const others = new Map();
    for (const [other, what] of [list, ...lists].flatMap((one) => one.besideOf(row))) {
      if (!others.has(other)) others.set(other, what);
    }
    return [...others].map(([other, what]) => ({
      caption: `${what}\n${labelled(other)}\n${other.name}`,
      // Without a picture of its own it has none, and never this image's.
      image: other.scan ?? "",
    }));
  }

  function unfolded(row, list, scan) {
    const panels = row.panels.filter((one) => !one.folded);
    const leads = (one) => Number(one.leads === list.name);
    panels.sort((a, b) => leads(b) - leads(a));
    const others = besides(row, list);
    const beside = { title: "Beside other images", tiles: [{ caption: `This image\n${labelled(row)}` }, ...others] };
    if (others.length) panels.splice(list.besideOf(row).length ? 0 : 1, 0, beside);
    if (scan && panels[0] !== beside) {
      const tiles = panels[0]?.tiles ?? [];
      // A volume's map has its own planes.
      panels[0] = { ...panels[0], tiles: [{ caption: "The scan", image: tiles[0]?.image }, ...tiles] };
    }
    return panels;
  }

  return function show(row, list) {
    byId("case").hidden = !row;
    if (!row) return;
    const scan = row.scan ?? row.panels.find((one) => one.image)?.image;
    const remarks = [list, ...lists.filter((one) => one !== list)].filter((one) => one.remarkOn(row));
    byId("case-title").textContent = row.name;
    byId("case-facts").textContent = facts(row);
    byId("case-remarks").textContent = remarks.map((one) => `${one.title}: ${one.remarkOn(row)}`).join("\n");
    byId("case-notes").replaceChildren(...row.notes.map((note) => element("p", {}, note)));
    showSlices(row.panels.find((one) => one.volume)?.volume);
    byId("case-panels").replaceChildren(...unfolded(row, list, scan).map((one) => panel(one, scan)));
    byId("case-folds").replaceChildren(...row.panels.filter((one) => one.folded).map((one) => panel(one, scan)));
    byId("case-panels").querySelector(".map")?.closest(".panel").append(opacity);
    const absent = byId("case-absent");
    byId("case-cut").hidden = !row.isCut;
    absent.hidden = row.isCut || row.panels.length > 0 || !withoutMaps.command;
    absent.querySelector("span").textContent = withoutMaps[row.predicted === null ? "unpredicted" : "predicted"];
    absent.querySelector("code").textContent = withoutMaps.command;
  };
}
