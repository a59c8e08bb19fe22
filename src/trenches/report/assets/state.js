// What the reader has chosen. Every part of the page draws itself from this.
import { CLICK_RATIO, data, LOG_LOSS, metricOf, overall, slicings, VARIANTS } from "./data.js";

export const isCompared = VARIANTS.length > 1;
const byLoss = (a, b) => metricOf(overall, LOG_LOSS, a) - metricOf(overall, LOG_LOSS, b);
export const ranked = [...VARIANTS].sort(byLoss);
const MOST_CURVES = 6;

export const state = {
  control: 0,
  slicing: slicings.length > 2 ? "columns" : "every",
  pattern: "",
  width: "impressions",
  sort: "size",
  zoom: 0,
  metrics: isCompared && !data.calibration.length ? [LOG_LOSS] : [LOG_LOSS, CLICK_RATIO],
  range: 0,
  mute: true,
  theme: "light dark",
  clock: slicings.some((each) => each.isHours) ? "hour" : "rows",
  scale: isCompared ? "change" : "absolute",
  curves: [...new Set([0, ...ranked])].slice(0, MOST_CURVES),
};

const listeners = [];

export function whenChanged(names, draw) {
  listeners.push({ names, draw });
}

export function change(values) {
  Object.assign(state, values);
  for (const { names, draw } of listeners) {
    if (names.some((name) => name in values)) draw();
  }
}

// Without intervals, noise cannot be told from a real change.
export const mutesNoise = (metric) =>
  state.mute && (metric === CLICK_RATIO || state.control < data.controls);

export const shownVariants = () => [state.control, ...ranked.filter((v) => v !== state.control)];
