"use strict";

// One case: its scan, each method's map, and its passes if the run kept them.

function stack(caption, image, map, region) {
  const layers = [element("img", { src: image, alt: oneLine(caption) })];
  if (map) layers.push(element("img", { src: map, alt: "", className: "map" }));
  if (region) layers.push(element("img", { src: region, alt: "", className: "region" }));
  return element("div", { className: "stack" }, ...layers);
}

function tile(passes, caption, map, region) {
  const picture = stack(caption, passes.image, passes.maps[map], region);
  return element("div", { className: "tile" }, picture, element("span", {}, caption));
}

function facts(row, { number, variation = "under dropout" }) {
  if (row.predicted === null) return `The run skipped it: ${row.reason}`;
  const { confidence, map_correlation: correlation = null } = row.scores;
  const label = row.label === null ? "It has no label." : `Its label is ${row.label}.`;
  const maps = correlation === null ? "" : `, and its maps correlate at ${fixed(correlation)}`;
  if (number) {
    const moves = `It varies by ${precise(row.scores.value_spread)} (SD) ${variation}${maps}.`;
    return `Predicted as ${row.predicted}. ${label} ${row.sampled ? moves : ""}`;
  }
  const moves = `The class ${row.flipped ? "flips" : "holds"} ${variation}${maps}.`;
  const predicted = `Predicted as ${row.predicted} with confidence ${precise(confidence, 2)}.`;
  const reason = row.review && row.reason ? ` Left to review: ${row.reason}.` : "";
  const doubt = row.suggested === null ? "" : ` That is doubted: it looks like ${row.suggested}.`;
  return `${predicted} ${label}${doubt} ${row.sampled ? moves : ""}${reason}`;
}

function showProbabilities(row) {
  const { classes, bars } = row.pictures.passes;
  const span = (className, from, to) => {
    const node = element("div", { className });
    node.style.left = `${100 * Math.min(from, to)}%`;
    node.style.width = `${100 * Math.abs(to - from)}%`;
    return node;
  };
  const track = ({ name, values, rival }, series, place) => {
    // The margin fills the gap from the shorter of the two bars to the longer.
    const shorter = values[0] < values[rival] ? 0 : rival;
    const number = element("span", { title: name }, fixed(values[place]));
    const parts = [span(`bar-${series}`, 0, values[place]), number];
    if (place === shorter) parts.push(span("margin", values[0], values[rival]));
    return element("div", { className: "track" }, ...parts);
  };
  const cells = classes.flatMap((name, place) => [
    element("div", {}, name),
    element("div", {}, ...bars.map((bar, series) => track(bar, series, place))),
  ]);
  byId("case-bars").replaceChildren(...cells);
  const margins = bars.map((bar) => `${signed(bar.margin)} in the ${bar.name}`).join(" and ");
  const informed = row.label === null ? "" : " This consensus is label-informed: it is no prediction.";
  byId("case-margin").textContent =
    `The margin of ${classes[0]} over its strongest rival is ${margins}.${informed}`;
}

function showNeighbours(neighbours = []) {
  const tiles = neighbours.map(([name, label, image]) =>
    element("div", { className: "tile", title: name }, stack(name, image), element("span", {}, label)),
  );
  byId("case-neighbours").hidden = !tiles.length;
  byId("case-neighbours").firstElementChild.replaceChildren(...tiles);
}

function showPasses(row) {
  const { passes } = row.pictures;
  for (const view of document.querySelectorAll("[data-view]")) {
    const shown = passes.views[view.dataset.view];
    view.replaceChildren(...shown.map(([caption, map]) => tile(passes, caption, map)));
  }
  byId("case-regions").replaceChildren(
    tile(passes, "Image"),
    ...Object.entries(passes.regions).map(([name, marks]) => tile(passes, capital(name), null, marks)),
  );
  byId("case-figures").textContent = `${passes.name}-maps, -rules, -groups, -regions, -probabilities`;
  showProbabilities(row);
}

// What can lie over a case's scan, by its name in the menu.
function mapsOf({ image, methods, passes }, data) {
  const maps = new Map();
  const add = (name, map, under, regions) => maps.set(name, { map, image: under, regions });
  // A volume's maps each lie on their own three planes, and a flat image's on the sharper scan.
  const under = passes?.volume ? passes.image : image;
  if (passes) add(data.method, passes.maps[passes.layers.baseline[0][1]], under, "uncertainty");
  for (const [name, own] of Object.entries(methods)) {
    if (!maps.has(name)) add(name, own.map, own.image ?? image, !own.image && "uncertainty");
  }
  for (const layer of passes ? ["consensus", "variability", "uncertainty", "passes"] : []) {
    for (const [caption, map] of passes.layers[layer]) {
      const name = (layer === "passes" ? "" : `${capital(layer)}: `) + oneLine(caption);
      add(name, passes.maps[map], under, layer === "variability" ? layer : "uncertainty");
    }
  }
  return maps;
}

function caseViewer(data) {
  const form = byId("case-controls");
  const { map, opacity, regions } = form.elements;
  const showSlices = sliceViewer(byId("slices"));
  let pictures = null;
  let maps = null;
  let preferred = data.method;

  function draw() {
    const chosen = maps.get(map.value);
    const region = regions.checked ? pictures.passes?.regions[chosen?.regions] : undefined;
    const doubted = data.trusted && map.value in pictures.methods && !data.trusted.includes(map.value);
    const text = chosen
      ? map.value + (region ? `, with the ${chosen.regions} regions` : "")
      : "No map was drawn of this image.";
    byId("case-scan").replaceChildren(stack("The scan", chosen?.image ?? pictures.image));
    byId("case-stage").replaceChildren(...(chosen ? [stack(text, chosen.image, chosen.map, region)] : []));
    byId("case-caption").textContent = text + (doubted ? " (not a trusted method here)" : "");
    byId("case-stage").parentElement.hidden = !chosen && Boolean(pictures.neighbours);
    byId("case-heat").hidden = form.hidden = !chosen;
    byId("case-legend").hidden = !region;
    byId("case").style.setProperty("--opacity", opacity.value / 100);
  }

  form.addEventListener("input", (event) => {
    if (event.target === map) preferred = map.value;
    draw();
  });

  return function show(row) {
    byId("case").hidden = !row;
    pictures = row?.pictures;
    byId("case-passes").hidden = !pictures?.passes;
    showSlices(pictures?.passes?.volume);
    if (!row) return;
    byId("case-title").textContent = row.name;
    byId("case-facts").textContent = facts(row, data);
    byId("case-pictures").hidden = !pictures;
    byId("case-absent").hidden = Boolean(pictures) || row.predicted === null;
    if (!pictures) return;
    maps = mapsOf(pictures, data);
    map.replaceChildren(...[...maps.keys()].map((name) => element("option", { value: name }, name)));
    if (maps.has(preferred)) map.value = preferred;
    regions.parentElement.hidden = !pictures.passes;
    if (pictures.passes) showPasses(row);
    showNeighbours(pictures.neighbours);
    draw();
  };
}
