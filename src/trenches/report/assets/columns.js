// Which slices the grid shows, in what order, and how wide.
import { costOf, overall, slicings } from "./data.js";
import { matchingSlices } from "./filter.js";
import { state, worstFirst } from "./state.js";

const [OVERALL_WIDTH, NARROWEST, NARROWEST_NAMED, NARROWEST_GROUP, GAP] = [72, 3, 84, 200, 10];
const WIDEST_NAME = 130;
const collator = new Intl.Collator("en", { numeric: true });
const sizeOf = (slice) =>
  ({ impressions: slice.weight, clicks: slice.weightedClicks, equal: 1 })[state.width];

// A bucket's name starts with its lower end.
function byName(a, b) {
  const [first, second] = [a, b].map(({ name }) => Number(/^[[(]?([^,]+)/.exec(name)?.[1]));
  return first - second || collator.compare(a.name, b.name);
}

function sorted(slices) {
  const descending = (key) => [...slices].sort((a, b) => (key(b) || 0) - (key(a) || 0));
  if (state.sort === "name") return [...slices].sort(byName);
  if (state.sort === "size") return slices[0]?.slicing.isHours ? slices : descending(sizeOf);
  return descending((slice) => slice.weightedClicks / slice.weight);
}

function costliestFirst(slices, { variant, metric }) {
  return slices
    .map((slice) => ({ slice, cost: costOf(slice, metric, variant, state.control) }))
    .sort((a, b) => b.cost[0] - a.cost[0] || b.cost[1] - a.cost[1])
    .map(({ slice }) => slice);
}

function isChosen(slicing, place) {
  if (state.slicing === "columns") return !slicing.isHours;
  return state.slicing === "every" || state.slicing === String(place);
}

// Throws a SyntaxError for a bad pattern.
export function chosenGroups() {
  const chosen = slicings.filter((slicing, place) => place && isChosen(slicing, place));
  const slices = matchingSlices(state.pattern, chosen);
  // The worst are ranked across all slicings.
  if (worstFirst()) return slices.length ? [costliestFirst(slices, worstFirst())] : [];
  return [...Map.groupBy(slices, ({ slicing }) => slicing).values()].map(sorted);
}

const sum = (values) => values.reduce((total, value) => total + value, 0);
const nameWidth = ({ name }) => Math.min(WIDEST_NAME, Math.max(44, 12 + 7.5 * name.length));

// The largest slices whose names fit in the span.
function largest(slices, span) {
  const fitting = new Set();
  let taken = 0;
  for (const slice of [...slices].sort((a, b) => sizeOf(b) - sizeOf(a))) {
    taken += nameWidth(slice);
    if (taken > span && fitting.size) break;
    fitting.add(slice);
  }
  return fitting;
}

// The slices to draw, each with its least width, and the width to share out by size.
function fitted(slices, span, isOneOfSeveral) {
  const spaced = (own, widthOf, least) => {
    const widths = own.map(widthOf);
    return { own, widths, spare: Math.max(span - sum(widths), least) };
  };
  if (worstFirst()) return spaced(slices, () => NARROWEST_NAMED, 0);
  if (slices[0].slicing.isHours) return spaced(slices, () => NARROWEST, 0.6 * span);
  const named = largest(slices, span);
  if (isOneOfSeveral)
    return spaced(state.pattern ? slices : slices.filter((each) => named.has(each)), nameWidth, 0);
  const isCrowded = named.size < slices.length;
  const widthOf = (slice) => (isCrowded && named.has(slice) ? nameWidth(slice) : NARROWEST);
  return spaced(slices, widthOf, 0.6 * span);
}

export function laidOut(groups, room) {
  const columns = [{ slice: overall, left: 0, width: OVERALL_WIDTH }];
  const shares = groups.map((slices) => Math.sqrt(Math.min(slices.length, 20)));
  const least = groups.length > 1 ? NARROWEST_GROUP * Math.min(groups.length, 3) : 0;
  const free = Math.max(room - OVERALL_WIDTH - GAP * groups.length - 1, least) * 2 ** state.zoom;
  let left = OVERALL_WIDTH;
  groups.forEach((slices, place) => {
    const span = (free * shares[place]) / sum(shares);
    const { own, widths, spare } = fitted(slices, span, groups.length > 1);
    const total = sum(own.map(sizeOf)) || 1;
    left += GAP;
    own.forEach((slice, i) => {
      const width = widths[i] + (spare * sizeOf(slice)) / total;
      columns.push({ slice, left, width });
      left += width;
    });
  });
  return columns;
}

// The last column that starts at or before x.
export function columnAt(columns, x) {
  let [low, high] = [0, columns.length - 1];
  while (low < high) {
    const middle = (low + high + 1) >> 1;
    [low, high] = columns[middle].left <= x ? [middle, high] : [low, middle - 1];
  }
  return low;
}
