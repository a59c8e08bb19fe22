// What the reader has chosen. Every part of the page draws itself from this.
import {
  CLICK_RATIO,
  data,
  LOG_LOSS,
  metricOf,
  overall,
  showsParts,
  slicings,
  VARIANTS,
} from "./data.js";

export const isCompared = VARIANTS.length > 1;
const byLoss = (a, b) => metricOf(overall, LOG_LOSS, a) - metricOf(overall, LOG_LOSS, b);
export const ranked = [...VARIANTS].sort(byLoss);
const MOST_CURVES = 6;
export const hourCount = slicings.find(({ isHours }) => isHours)?.slices.length ?? 0;

export const state = {
  control: 0,
  slicing: hourCount && slicings.length > 2 ? "columns" : "every",
  pattern: "",
  width: "impressions",
  sort: "size",
  zoom: 0,
  // The first column in view, and how much of it has scrolled by.
  scroll: 0,
  // The chosen cell: the title of its slice, and the name of its variant.
  cell: [],
  // In the order of choosing: the last one sorts.
  metrics: isCompared && !data.calibration.length ? [LOG_LOSS] : [CLICK_RATIO, LOG_LOSS],
  range: 0,
  mute: true,
  table: false,
  page: 1,
  parts: showsParts,
  theme: "light dark",
  clock: hourCount > 1 ? "hour" : "rows",
  scale: isCompared ? "change" : "absolute",
  curves: [...new Set([0, ...ranked])].slice(0, MOST_CURVES),
};

const listeners = [];

export function whenChanged(names, draw) {
  listeners.push({ names, draw });
}

export function change(values) {
  const reorders = ["slicing", "pattern", "sort"].some((name) => name in values);
  Object.assign(state, reorders ? { scroll: 0, page: 1, cell: [] } : {}, values);
  for (const { names, draw } of listeners) {
    if (names.some((name) => name in values)) draw();
  }
}

// Without intervals, noise cannot be told from a real change.
export const mutesNoise = (metric) =>
  state.mute && (metric === CLICK_RATIO || state.control < data.controls);

export const shownVariants = () => [state.control, ...ranked.filter((v) => v !== state.control)];

// The figure that the slices are sorted by is always shown.
export const stackedMetrics = () =>
  [...new Set([...state.metrics, worstFirst()?.metric ?? state.metrics[0]])].sort();

// The variant whose worst slices come first, and the metric that judges them. Null for other sorts.
export function worstFirst() {
  const variant = Number(state.sort);
  if (Number.isNaN(variant)) return null;
  return { variant, metric: variant === state.control ? CLICK_RATIO : state.metrics.at(-1) };
}
