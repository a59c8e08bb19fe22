// Elements and numbers. Users' values only ever become text nodes.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const { style, ...others } = properties;
  const made = Object.assign(document.createElement(tag), others);
  Object.assign(made.style, style);
  made.append(...children);
  return made;
}

export function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

export function button(text, onClick) {
  return element("button", { type: "button", title: text, onclick: onClick }, text);
}

export function table(head, rows) {
  // A row's name is in a span, which the styles keep from being squeezed.
  const line = (tag, [name, ...cells]) =>
    element("tr", {}, ...[element("span", {}, name), ...cells].map((c) => element(tag, {}, c)));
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

// Shortens names so that they stay different: each keeps the place where it parts from the others.
export function shortLabels(names) {
  const spelledOut = names.map((name) => [...name]);
  const labels = spelledOut.map((letters, place) => {
    if (letters.length <= LONGEST_LABEL) return names[place];
    const part = (from, length) => letters.slice(from, from + length).join("");
    const shared = (other) => [...letters, null].findIndex((letter, i) => letter !== other[i]);
    const parting = Math.max(0, ...spelledOut.filter((other) => other !== letters).map(shared));
    if (parting < LONGEST_LABEL - 4) return `${part(0, LONGEST_LABEL)}…`;
    const from = Math.min(parting - 10, letters.length - 20);
    return `${part(0, 10)}…${part(from, 20)}${from + 20 < letters.length ? "…" : ""}`;
  });
  const isShared = (label) => labels.indexOf(label) !== labels.lastIndexOf(label);
  return labels.map((label, place) => (isShared(label) ? `${place + 1}: ${label}` : label));
}

export const DASH = "–";
export const count = (value) => Math.round(value).toLocaleString("en-US");
export const counted = (value, noun) =>
  `${count(value)} ${noun}${Math.round(value) === 1 ? "" : "s"}`;
export const fixed = (value, digits) => (Number.isFinite(value) ? value.toFixed(digits) : DASH);
export const rate = (value) => (Number.isFinite(value) ? `${(100 * value).toFixed(2)}%` : DASH);

export function percent(value, digits = Math.abs(value) < 0.05 ? 3 : 2) {
  return Number.isFinite(value) ? `${value < 0 ? "" : "+"}${value.toFixed(digits)}%` : DASH;
}

export function withInterval({ change, low, high }) {
  return percent(change) + (Number.isFinite(low) ? ` (${percent(low)} to ${percent(high)})` : "");
}
