"use strict";

const byId = (id) => document.getElementById(id);

// Text is only ever appended as text, so no name from a run can become markup.
function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const DASH = "\u2013";
const fixed = (value, digits = 2) => (value === null ? DASH : value.toFixed(digits));
const signed = (value) => (value >= 0 ? "+" : "") + value.toFixed(2);
const counted = (count) => count.toLocaleString("en");
const oneLine = (text) => text.replaceAll("\n", ": ");

// With as many digits as it takes to tell a score from 0 and from 1.
function precise(value, digits = 3) {
  const gap = Math.min(Math.abs(value), Math.abs(1 - value));
  return fixed(value, gap ? Math.min(8, Math.max(digits, 1 - Math.floor(Math.log10(gap)))) : digits);
}
