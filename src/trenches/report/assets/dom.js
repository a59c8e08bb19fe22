// Elements and numbers. Users' values only ever become text nodes.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const { style, ...others } = properties;
  const made = Object.assign(document.createElement(tag), others);
  Object.assign(made.style, style);
  made.append(...children);
  return made;
}

export function table(head, rows) {
  const line = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  return element(
    "table",
    {},
    element("thead", {}, line("th", head)),
    element("tbody", {}, ...rows.map((cells) => line("td", cells))),
  );
}

export function fillMenu(id, entries) {
  byId(id).replaceChildren(...entries.map(([value, text]) => element("option", { value }, text)));
}

const LONGEST_LABEL = 32;
export function shortened(text) {
  const letters = [...text];
  return letters.length > LONGEST_LABEL ? `${letters.slice(0, LONGEST_LABEL).join("")}…` : text;
}

export const UNDEFINED = "undefined";
export const count = (value) => Math.round(value).toLocaleString("en-US");
export const fixed = (value, digits) =>
  Number.isFinite(value) ? value.toFixed(digits) : UNDEFINED;
export const rate = (value) =>
  Number.isFinite(value) ? `${(100 * value).toFixed(2)}%` : UNDEFINED;

export function percent(value, digits = Math.abs(value) < 0.05 ? 3 : 2) {
  return Number.isFinite(value) ? `${value < 0 ? "" : "+"}${value.toFixed(digits)}%` : UNDEFINED;
}

export function withInterval({ change, low, high }) {
  return percent(change) + (Number.isFinite(low) ? ` (${percent(low)} to ${percent(high)})` : "");
}
