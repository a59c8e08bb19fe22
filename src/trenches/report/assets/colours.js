// The styles' colours, as numbers that a canvas can mix.
import { CLICK_RATIO } from "./data.js";
import { element } from "./dom.js";
import { state } from "./state.js";

export const palette = {};
const CLICK_RATIO_RANGE = 30;

export function readPalette() {
  for (const name of [
    "paper",
    "panel",
    "line",
    "ink",
    "faint",
    "better",
    "worse",
    "under",
    "over",
  ]) {
    const probe = document.body.appendChild(element("i", { style: { color: `var(--${name})` } }));
    palette[name] = getComputedStyle(probe)
      .color.match(/[\d.]+/g)
      .slice(0, 3)
      .map(Number);
    probe.remove();
  }
}

export const css = (colour) => `rgb(${colour.join(" ")})`;
export const rangeOf = (metric) => (metric === CLICK_RATIO ? CLICK_RATIO_RANGE : 10 ** state.range);

// Black or white, whichever has more contrast by WCAG's formula. One of them always has 4.58:1.
function inkOn(fill) {
  const linear = (c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4);
  const [red, green, blue] = fill.map((channel) => linear(channel / 255));
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue > 0.179 ? [0, 0, 0] : [255, 255, 255];
}

export function shade(metric, change, isMuted) {
  const [down, up] = metric === CLICK_RATIO ? ["under", "over"] : ["better", "worse"];
  const share = Math.min(1, Math.abs(change) / rangeOf(metric));
  const strength = isMuted ? 0.1 * share : share && 0.16 + 0.84 * share;
  const target = palette[change < 0 ? down : up];
  const fill = palette.panel.map((from, i) => Math.round(from + (target[i] - from) * strength));
  return { fill, text: isMuted ? palette.faint : inkOn(fill) };
}

// Okabe and Ito's colours. Dashes tell further variants apart.
const CURVE_COLOURS = ["#888888", "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"];
const DASHES = ["none", "7 3", "2 3", "9 3 2 3"];

export function strokeOf(place) {
  return {
    stroke: CURVE_COLOURS[place % CURVE_COLOURS.length],
    "stroke-dasharray": DASHES[Math.floor(place / CURVE_COLOURS.length) % DASHES.length],
  };
}
