// Which slices the grid shows, in what order, and how wide.
import { costOf, overall, slicings } from "./data.js";
import { matchingSlices } from "./filter.js";
import { state, worstFirst } from "./state.js";

const [OVERALL_WIDTH, NARROWEST, NARROWEST_NAMED, NARROWEST_GROUP, GAP] = [72, 3, 84, 200, 10];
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

export function laidOut(groups, room) {
  const columns = [{ slice: overall, left: 0, width: OVERALL_WIDTH }];
  const sum = (values) => values.reduce((total, value) => total + value, 0);
  const shares = groups.map((slices) => Math.sqrt(Math.min(slices.length, 50)));
  const free =
    Math.max(
      room - OVERALL_WIDTH - GAP * groups.length - 1,
      groups.length > 1 ? NARROWEST_GROUP * Math.min(groups.length, 3) : 0,
    ) *
    2 ** state.zoom;
  const narrowest = worstFirst() ? NARROWEST_NAMED : NARROWEST;
  let left = OVERALL_WIDTH;
  groups.forEach((slices, place) => {
    const span = (free * shares[place]) / sum(shares);
    const spare = Math.max(span - narrowest * slices.length, worstFirst() ? 0 : 0.6 * span);
    const total = sum(slices.map(sizeOf)) || 1;
    left += GAP;
    for (const slice of slices) {
      const width = narrowest + (spare * sizeOf(slice)) / total;
      columns.push({ slice, left, width });
      left += width;
    }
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
