// Which slices the grid shows, in what order, and how wide.
import { compare, LOG_LOSS, overall, slicings } from "./data.js";
import { state } from "./state.js";

const [OVERALL_WIDTH, NARROWEST, NARROWEST_GROUP, GAP] = [72, 3, 200, 10];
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
  if (state.sort === "rate") return descending((slice) => slice.weightedClicks / slice.weight);
  return descending((slice) => compare(slice, LOG_LOSS, Number(state.sort), state.control).change);
}

function isChosen(slicing, place) {
  if (state.slicing === "columns") return !slicing.isHours;
  return state.slicing === "every" || state.slicing === String(place);
}

// Throws a SyntaxError for a bad pattern.
export function chosenGroups() {
  const pattern = new RegExp(state.pattern, "i");
  const matches = ({ slicing, name }) =>
    pattern.test(`${slicing.name}=${name}`) || pattern.test(slicing.name) || pattern.test(name);
  return slicings
    .filter((slicing, place) => place && isChosen(slicing, place))
    .map((slicing) => sorted(slicing.slices.filter(matches)))
    .filter((slices) => slices.length);
}

export function laidOut(groups, room) {
  const columns = [{ slice: overall, left: 0, width: OVERALL_WIDTH }];
  const sum = (values) => values.reduce((total, value) => total + value, 0);
  const shares = groups.map((slices) => Math.sqrt(Math.min(slices.length, 50)));
  const free =
    Math.max(
      room - OVERALL_WIDTH - GAP * groups.length - 1,
      NARROWEST_GROUP * Math.min(groups.length, 3),
    ) *
    2 ** state.zoom;
  let left = OVERALL_WIDTH;
  groups.forEach((slices, place) => {
    const span = (free * shares[place]) / sum(shares);
    const spare = Math.max(span - NARROWEST * slices.length, 0.6 * span);
    const total = sum(slices.map(sizeOf)) || 1;
    left += GAP;
    for (const slice of slices) {
      const width = NARROWEST + (spare * sizeOf(slice)) / total;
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
