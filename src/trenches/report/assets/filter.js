// Finds the slices that a person means by what they typed.
import { slicings } from "./data.js";

const SHORTEST_START = 3;
const PATTERN_SIGNS = /[\\^$.*+?()[\]{}|]/;
const folded = (text) => text.trim().toLowerCase();

// "2025-01-06T03" and "3:00" are hours, and so is "3" where the column is given.
function isThatHour({ name }, value, hasColumn) {
  const [, hour, suffix] = /^(\d{1,2})(:\d\d|h)?$/.exec(value) ?? [];
  if (hour) return (hasColumn || suffix) && name.endsWith(` ${hour.padStart(2, "0")}:00`);
  const [, day, time] = /^(\d{4}-\d\d-\d\d)[t ](\d{1,2})/.exec(value) ?? [];
  return day && name === `${day} ${time.padStart(2, "0")}:00`;
}

// Ways to read the text, from the strictest to the loosest.
function* readings(text, hasColumn) {
  const value = folded(text).replace(/^(["'])(.*)\1$/, "$2");
  const isAmong = (values) => (slice) =>
    values.includes(folded(slice.name)) ||
    (slice.slicing.isHours && values.some((each) => isThatHour(slice, each, hasColumn)));
  yield isAmong([value]);
  if (!hasColumn) yield ({ slicing }) => folded(slicing.name) === value;
  yield isAmong(value.split(/[,|]/).map(folded));
  yield ({ name }) => folded(name).includes(value);
  if (!hasColumn && value.length >= SHORTEST_START)
    yield ({ slicing }) => folded(slicing.name).startsWith(value);
  if (PATTERN_SIGNS.test(text)) {
    const pattern = new RegExp(text.trim(), "i");
    yield ({ slicing, name }) => pattern.test(name) || pattern.test(`${slicing.name}=${name}`);
  }
}

// Looks in the `preferred` slicings first, then in all. Throws a SyntaxError for a bad pattern.
export function matchingSlices(text, preferred) {
  const slicesOf = (chosen) => chosen.flatMap(({ slices }) => slices);
  if (!text.trim()) return slicesOf(preferred);
  const [, column, value] = /^([^=]+?)\s*=+(.*)$/s.exec(text) ?? /^([^:]+):(.*)$/s.exec(text) ?? [];
  const named = slicings.slice(1).filter(({ name }) => column && folded(name) === folded(column));
  const searched = (named.length ? [named] : [preferred, slicings.slice(1)]).map(slicesOf);
  if (named.length && !value.trim()) return searched[0];
  for (const isMeant of readings(named.length ? value : text, named.length > 0)) {
    for (const slices of searched) {
      const found = slices.filter(isMeant);
      if (found.length) return found;
    }
  }
  return [];
}
