// The figures that `page.py` packed, and the comparisons between variants.
import { byId, shortLabels } from "./dom.js";

export const data = JSON.parse(byId("data").textContent);
const ALL = data.variants.length;
// A blend's parts are left out of the whole page unless the address asks for them.
export const wantsParts = () => new URLSearchParams(location.hash.slice(1)).get("parts") === "on";
export const showsParts = data.parts.length > 0 && wantsParts();
export const VARIANTS = [...data.variants.keys()].filter(
  (variant) => !variant || !data.parts.length || (showsParts && !data.retired[variant]),
);
export const labels = shortLabels(data.variants);
export const METRICS = ["LogLoss", "SquaredError", "AucLoss", "Click ratio"];
export const [LOG_LOSS, AUC_LOSS, CLICK_RATIO] = [0, 2, 3];

export function unpacked(text, Kind) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = letters.charCodeAt(i);
  return new Kind(bytes.buffer);
}

function halfFloat(bits) {
  const [exponent, fraction] = [(bits >> 10) & 31, (bits & 1023) / 1024];
  if (exponent === 31) return Number.NaN;
  return exponent ? (1 + fraction) * 2 ** (exponent - 15) : fraction * 2 ** -14;
}

export const slicings = data.slicings.map((packed) => {
  const [counts, size] = [unpacked(packed.counts, Float64Array), packed.slices.length];
  const slicing = {
    name: packed.name,
    isHours: packed.is_hours,
    metrics: unpacked(packed.metrics, Float32Array),
    margins: unpacked(packed.margins, Uint16Array),
  };
  const incomplete = new Set(packed.incomplete);
  slicing.slices = packed.slices.map((name, place) => ({
    slicing,
    name,
    place,
    rows: counts[place],
    clicks: counts[size + place],
    weight: counts[2 * size + place],
    weightedClicks: counts[3 * size + place],
    isComplete: !incomplete.has(place),
  }));
  return slicing;
});

export const overall = slicings[0].slices[0];
export const titleOf = (slice) =>
  slice === overall ? "All rows" : `${slice.slicing.name} = ${slice.name}`;

export function metricOf({ slicing, place }, metric, variant) {
  return slicing.metrics[(metric * slicing.slices.length + place) * ALL + variant];
}

// Pairs are packed as (0, 1), (0, 2), ..., (1, 2), ...
const pairsBefore = (first) => first * ALL - (first * (first + 1)) / 2;

function marginOf({ slicing, place }, metric, one, other) {
  const [first, second] = [Math.min(one, other), Math.max(one, other)];
  if (metric === CLICK_RATIO || first === second || first >= data.controls) return Number.NaN;
  const start = (metric * slicing.slices.length + place) * pairsBefore(data.controls);
  return halfFloat(slicing.margins[start + pairsBefore(first) + second - first - 1]) / 100;
}

export function compare(slice, metric, variant, control) {
  const ratio = metricOf(slice, metric, variant) / metricOf(slice, metric, control);
  const factor = Math.exp(marginOf(slice, metric, variant, control));
  const [change, low, high] = [ratio, ratio / factor, ratio * factor].map((r) => 100 * (r - 1));
  return { change, low, high };
}

// How many more or fewer clicks were predicted than noise explains. Below 0 within noise.
function mispredictedClicks(slice, variant) {
  const expected = metricOf(slice, CLICK_RATIO, variant) * slice.clicks;
  // The square roots of counts have about the same noise, however small the counts are.
  const [predicted, observed] = [Math.sqrt(expected), Math.sqrt(slice.clicks)];
  return (Math.abs(predicted - observed) - 0.98) * (predicted + observed);
}

export function isBeyondNoise(slice, metric, variant, control) {
  if (metric === CLICK_RATIO) return mispredictedClicks(slice, variant) > 0;
  const { low, high } = compare(slice, metric, variant, control);
  return low > 0 || high < 0;
}

// What a variant adds to the slice's total loss: at least, allowing for noise, and as measured.
export function costOf(slice, metric, variant, control) {
  if (metric === CLICK_RATIO) {
    const clicks = mispredictedClicks(slice, variant) || 0;
    return [Math.max(0, clicks), slice.weight];
  }
  const { low, change } = compare(slice, metric, variant, control);
  const total = slice.weight * metricOf(slice, metric, control);
  return [Math.max(0, low * total || 0), change * total || 0];
}

export function whyMissing(slice, metric) {
  if (!slice.weight) return slice.rows ? "no weight" : "no rows";
  if (metric >= AUC_LOSS && !slice.weightedClicks) return "no clicks";
  const isAllClicks = metric === AUC_LOSS && slice.weightedClicks >= slice.weight;
  return isAllClicks ? "only clicks" : "the control has no loss";
}
