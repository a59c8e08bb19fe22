// The menus, boxes and sliders, and the grid's legend.
import { css, palette, rangeOf, shade } from "./colours.js";
import {
  CLICK_RATIO,
  compare,
  isBeyondNoise,
  LOG_LOSS,
  labels,
  METRICS,
  slicings,
  VARIANTS,
} from "./data.js";
import { byId, count, element, fillMenu } from "./dom.js";
import { meanings } from "./meanings.js";
import {
  change,
  hourCount,
  isCompared,
  mutesNoise,
  stackedMetrics,
  state,
  whenChanged,
} from "./state.js";

const MENUS = ["slicing", "pattern", "width", "sort", "theme", "clock", "scale"];
const NUMBERS = ["control", "zoom", "range"];

// Boxes for a list in the state, which keeps at least one item. The newest choice goes last.
export function addBoxes(id, name, items, labelOf) {
  for (const item of items) {
    const box = element("input", { type: "checkbox", autocomplete: "off" });
    box.addEventListener("change", () => {
      const others = state[name].filter((each) => each !== item);
      change({ [name]: box.checked || !others.length ? [...others, item] : others });
    });
    whenChanged([name], () => {
      box.checked = state[name].includes(item);
    });
    byId(id).append(element("label", {}, box, ...labelOf(item)));
  }
}

// Wide enough for most of the changes that are beyond noise.
function fittingRange() {
  const sizes = slicings
    .filter(({ isHours }) => !isHours)
    .flatMap(({ slices }) => slices.slice(0, 100))
    .flatMap((slice) =>
      VARIANTS.filter((variant) => isBeyondNoise(slice, LOG_LOSS, variant, 0)).map((variant) =>
        Math.abs(compare(slice, LOG_LOSS, variant, 0).change),
      ),
    )
    .sort((a, b) => a - b);
  const size = sizes[Math.floor(0.9 * sizes.length)] ?? 1;
  return Math.max(-2, Math.min(2, Math.ceil(10 * Math.log10(size)) / 10));
}

export function setUpControls() {
  const hasHours = hourCount > 0;
  fillMenu(
    "control",
    VARIANTS.map((variant) => [variant, labels[variant]]),
  );
  fillMenu(
    "slicing",
    [
      ["columns", "All columns"],
      ["every", hasHours ? "All columns and hours" : "All columns"],
      ...slicings
        .map(({ name, slices }, place) => [place, `${name} (${count(slices.length)})`])
        .slice(1),
    ].slice(hasHours ? 0 : 1),
  );
  fillMenu("sort", [
    ["size", "Widest first"],
    ["name", "By name"],
    ["rate", "By click rate"],
    ...VARIANTS.map((variant) => [
      variant,
      isCompared ? `Worst first for ${labels[variant]}` : "Worst first",
    ]),
  ]);
  fillMenu(
    "clock",
    [
      ["hour", "Hour (UTC)"],
      ["rows", "Rows seen"],
    ].slice(hasHours ? 0 : 1),
  );
  addBoxes("metrics", "metrics", [...METRICS.keys()], (metric) => [METRICS[metric]]);
  for (const id of ["control-label", "scale-label", "range-label", "series", "sizes"])
    byId(id).hidden = !isCompared;
  byId("slice-controls").hidden = slicings.length === 1;
  state.range = fittingRange();

  for (const name of [...MENUS, ...NUMBERS]) {
    const parse = NUMBERS.includes(name) ? Number : String;
    byId(name).addEventListener("input", () => change({ [name]: parse(byId(name).value) }));
    // Otherwise Back would restore what the control held, whatever the address says.
    byId(name).autocomplete = "off";
    whenChanged([name], () => {
      byId(name).value = state[name];
    });
  }
  whenChanged(["mute"], () => {
    byId("mute").checked = state.mute;
  });
  byId("mute").addEventListener("change", () => change({ mute: byId("mute").checked }));
}

export function drawLegend() {
  const swatch = (colour) =>
    element("i", { className: "swatch", style: { background: css(colour) } });
  const scale = (metric, low, high) => {
    const steps = [-1, -0.5, 0.5, 1].map((share) => shade(metric, share * rangeOf(metric), false));
    return element("span", {}, low, ...steps.map(({ fill }) => swatch(fill)), high);
  };
  const [loss, ratio] = [LOG_LOSS, CLICK_RATIO].map((metric) =>
    Number(rangeOf(metric).toPrecision(2)),
  );
  const losses = stackedMetrics().filter((metric) => metric !== CLICK_RATIO);
  const lossName = losses.length === 1 ? METRICS[losses[0]] : "Loss";
  const showsLoss = isCompared && losses.length > 0;
  byId("legend").replaceChildren(
    ...(showsLoss
      ? [scale(LOG_LOSS, `${lossName} ${loss}% better`, `${loss}% worse than the control`)]
      : []),
    ...(stackedMetrics().includes(CLICK_RATIO)
      ? [scale(CLICK_RATIO, `${ratio}% too few clicks predicted`, `${ratio}% too many`)]
      : []),
    ...(stackedMetrics().some(mutesNoise)
      ? [element("span", {}, swatch(palette.panel), "within noise (95%)")]
      : []),
    element("span", {}, "Point, tap or use the arrow keys for details"),
  );
  byId("grid-terms").replaceChildren(meanings(stackedMetrics().map((metric) => METRICS[metric])));
}
