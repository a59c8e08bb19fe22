// Places values along a linear or logarithmic axis, and chooses its ticks.

const ZERO_ROOM = 26;

function evenTicks(low, high, most, steps) {
  const rough = (high - low) / most;
  const power = 10 ** Math.floor(Math.log10(rough));
  // A step may be a little short, since the next can leave a single tick.
  const step = [...steps, ...[1, 2, 5, 10].map((n) => n * power)].find((n) => n >= 0.7 * rough);
  const first = Math.ceil(low / step);
  const length = Math.floor(high / step) - first + 1;
  return Array.from({ length }, (_, i) => Number(((first + i) * step).toPrecision(12)));
}

function logTicks(low, high, most) {
  const powers = evenTicks(Math.floor(low), Math.ceil(high), most, [1]);
  const perPower = most / (high - low);
  const leads = perPower > 2 ? [1, 2, 5] : perPower > 1.1 ? [1, 3] : [1];
  const ticks = powers.flatMap((power) => leads.map((lead) => lead * 10 ** power));
  const inside = ticks.filter((tick) => Math.log10(tick) >= low && Math.log10(tick) <= high);
  return inside.length > 2 || high - low > 1 ? inside : evenTicks(10 ** low, 10 ** high, most, []);
}

// `reach` is how far the axis goes each way from a single value.
export function scaleOf({ isLog, steps = [], room = 45, reach }, values, from, to) {
  // A logarithmic axis has no place for 0, so 0 gets a line of its own before the start.
  const hasZero = isLog && values.includes(0);
  const start = hasZero ? from + Math.sign(to - from) * ZERO_ROOM : from;
  const bent = (value) => (isLog ? Math.log10(value) : value);
  const placed = values.map(bent).filter(Number.isFinite);
  if (!placed.length) return { at: () => from, ticks: [0] };
  let [low, high] = [Math.min, Math.max].map((pick) => placed.reduce((a, b) => pick(a, b)));
  const spare = 0.04 * (high - low) || reach || 0.01 * Math.abs(low) || 1;
  [low, high] = [low - spare, high + spare];
  const most = Math.max(2, Math.floor(Math.abs(to - start) / room));
  const ticks = isLog ? logTicks(low, high, most) : evenTicks(low, high, most, steps);
  return {
    at: (value) =>
      hasZero && value === 0 ? from : start + ((bent(value) - low) / (high - low)) * (to - start),
    ticks: hasZero ? [0, ...ticks] : ticks,
  };
}
