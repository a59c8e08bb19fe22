// Keeps the view in the address, after the "#", so that a copied link or Back shows the same view.
import { data, METRICS, showsParts, slicings, VARIANTS, wantsParts } from "./data.js";
import { change, hourCount, state, whenChanged } from "./state.js";

const SLIDERS = ["zoom", "range", "scroll"];
const SLIDER_PAUSE = 250;
const LONGEST_FILTER = 500;

// A field is written as a list of texts. Reading gives undefined for texts that it does not know.
function oneOf(entries) {
  return {
    write: (value) => [entries.find(([each]) => each === value)[1]],
    read: ([text]) => entries.find(([, each]) => each === text)?.[0],
  };
}

function someOf(names) {
  return {
    write: (places) => places.map((place) => names[place]),
    read: (texts) => {
      const places = [...new Set(texts)].map((text) => names.indexOf(text));
      return places.length && !places.includes(-1) ? places : undefined;
    },
  };
}

function between(least, most) {
  return {
    write: (value) => [String(value)],
    read: ([text]) => (Number(text) >= least && Number(text) <= most ? Number(text) : undefined),
  };
}

const words = (...values) => values.map((value) => [value, value]);
const switched = oneOf([
  [true, "on"],
  [false, "off"],
]);
const FIELDS = {
  control: oneOf(VARIANTS.map((variant) => [variant, data.variants[variant]])),
  slicing: oneOf([
    ...(hourCount ? words("columns", "every") : words("every")),
    ...slicings
      .map(({ name, isHours }, place) => [String(place), isHours ? "hours" : `by ${name}`])
      .slice(1),
  ]),
  pattern: { write: (text) => [text], read: ([text]) => text?.slice(0, LONGEST_FILTER) },
  width: oneOf(words("impressions", "clicks", "equal")),
  sort: oneOf([
    ...words("size", "name", "rate"),
    ...VARIANTS.map((variant) => [String(variant), `worst for ${data.variants[variant]}`]),
  ]),
  zoom: between(0, 8),
  scroll: between(0, Number.MAX_SAFE_INTEGER),
  cell: { write: (texts) => texts, read: (texts) => (texts.length === 2 ? texts : undefined) },
  metrics: someOf(METRICS),
  range: between(-2, 2),
  mute: switched,
  table: switched,
  page: between(1, Number.MAX_SAFE_INTEGER),
  parts: switched,
  theme: oneOf([["light dark", "system"], ...words("light", "dark")]),
  clock: oneOf(hourCount ? words("hour", "rows") : words("rows")),
  scale: oneOf(words("change", "absolute")),
  curves: someOf(data.variants),
};

// Call it when the state holds the default view. It draws the page.
export function followAddress(afterReading) {
  const defaults = { ...state, parts: false };
  const read = () => {
    if (data.parts.length && wantsParts() !== showsParts) return location.reload();
    const given = new URLSearchParams(location.hash.slice(1));
    const chosen = (name) => FIELDS[name].read(given.getAll(name)) ?? defaults[name];
    change(Object.fromEntries(Object.keys(FIELDS).map((name) => [name, chosen(name)])));
    afterReading();
  };
  const write = () => {
    const chosen = Object.keys(FIELDS)
      .filter((name) => String(state[name]) !== String(defaults[name]))
      .flatMap((name) => FIELDS[name].write(state[name]).map((text) => [name, text]));
    const address = new URL(location.href);
    address.hash = new URLSearchParams(chosen);
    if (address.href !== location.href) history.replaceState(null, "", address);
  };
  read();
  addEventListener("hashchange", read);
  whenChanged(
    Object.keys(FIELDS).filter((name) => !SLIDERS.includes(name)),
    write,
  );
  // Browsers refuse an address that changes as often as a dragged slider does.
  let timer;
  whenChanged(SLIDERS, () => {
    clearTimeout(timer);
    timer = setTimeout(write, SLIDER_PAUSE);
  });
}
