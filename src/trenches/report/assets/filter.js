// Finds the slices that a person means by what they typed.
import { slicings } from "./data.js";

const SHORTEST_START = 3;
const PATTERN_SIGNS = /[\\^$.*+?()[\]{}|]/;
const ONLY_IN_PATTERNS = /[\\^$+([{]|\.\*/;
const BEFORE_TERM = /(?:[,;]|\s(?:and|or)\s)(?=[^=,;]+=)/i;
const folded = (text) => text.trim().toLowerCase();
const slicesOf = (chosen) => chosen.flatMap(({ slices }) => slices);

// "2025-01-06T03" and "3:00" are hours, and so is "3" where the column is given.
function isThatHour({ name }, value, hasColumn) {
  const [, hour, suffix] = /^(\d{1,2})(:\d\d|h)?$/.exec(value) ?? [];
  if (hour) return (hasColumn || suffix) && name.endsWith(` ${hour.padStart(2, "0")}:00`);
  const [, day, time] = /^(\d{4}-\d\d-\d\d)[t ](\d{1,2})/.exec(value) ?? [];
  return day && name === `${day} ${time.padStart(2, "0")}:00`;
}

function isInBucket(name, value) {
  const [, opens, low, high, closes] = /^([[(])([^,]+), ([^,]+)([\])])$/.exec(name) ?? [];
  const [number, from, to] = [value, low, high].map((text) => (text ? Number(text) : Number.NaN));
  const isAnEnd = (opens === "[" && number === from) || (closes === "]" && number === to);
  return isAnEnd || (from < number && number < to);
}

function wildcard(value) {
  const literal = value.replace(/[^\w*?]/g, (sign) =>
    PATTERN_SIGNS.test(sign) ? `\\${sign}` : sign,
  );
  return new RegExp(`^${literal.replace(/\*+/g, ".*").replaceAll("?", ".")}$`, "s");
}

// Ways to read the text, from the strictest to the loosest.
function* readings(text, hasColumn) {
  const value = folded(text).replace(/^(["'])(.*)\1$/, "$2");
  const values = value.split(/[,|]/).map(folded);
  const isAmong = (own) => (slice) =>
    own.includes(folded(slice.name)) ||
    own.some((each) =>
      slice.slicing.isHours ? isThatHour(slice, each, hasColumn) : isInBucket(slice.name, each),
    );
  yield isAmong([value]);
  if (!hasColumn) yield ({ slicing }) => folded(slicing.name) === value;
  if (/[*?]/.test(value) && !ONLY_IN_PATTERNS.test(value)) {
    const patterns = values.map(wildcard);
    yield ({ name }) => patterns.some((each) => each.test(folded(name)));
    return;
  }
  yield isAmong(values);
  yield ({ name }) => folded(name).includes(value);
  if (!hasColumn && value.length >= SHORTEST_START)
    yield ({ slicing }) => folded(slicing.name).startsWith(value);
  if (PATTERN_SIGNS.test(text)) {
    const pattern = new RegExp(text.trim(), "i");
    yield ({ slicing, name }) => pattern.test(name) || pattern.test(`${slicing.name}=${name}`);
  }
}

// The slicings that "COLUMN = VALUE" names, and its value.
function parted(term) {
  const [, column, value] = /^([^=]+?)\s*=+(.*)$/s.exec(term) ?? /^([^:]+):(.*)$/s.exec(term) ?? [];
  return [slicings.slice(1).filter(({ name }) => column && folded(name) === folded(column)), value];
}

function matchingTerm(term, preferred) {
  const [named, value] = parted(term);
  const searched = (named.length ? [named] : [preferred, slicings.slice(1)]).map(slicesOf);
  if (named.length && !value.trim()) return searched[0];
  for (const isMeant of readings(named.length ? value : term, named.length > 0)) {
    for (const slices of searched) {
      const found = slices.filter(isMeant);
      if (found.length) return found;
    }
  }
  return [];
}

// Looks in the `preferred` slicings first, then in all. Throws a SyntaxError for a bad pattern.
export function matchingSlices(text, preferred) {
  if (!text.trim()) return slicesOf(preferred);
  const terms = text.split(BEFORE_TERM);
  const areTerms = terms.slice(1).every((term) => parted(term)[0].length);
  return [...new Set((areTerms ? terms : [text]).flatMap((term) => matchingTerm(term, preferred)))];
}
