/** Runs named checks and prints a line for each. One that fails sets the exit code, and the rest still run. */
export class Checklist {
  #counts = { passed: 0, failed: 0, skipped: 0 };
  #seconds;

  /** A check that takes longer than `seconds` fails. */
  constructor(seconds) {
    this.#seconds = seconds;
  }

  /** `work` throws to fail. A string that it returns is printed after the name. */
  async check(name, work) {
    let timer;
    const late = new Promise((_, reject) => {
      timer = setTimeout(reject, this.#seconds * 1000, new Error(`It took over ${this.#seconds} s.`));
    });
    try {
      const note = await Promise.race([work(), late]);
      this.#counts.passed++;
      console.log(`  ok       ${name}${typeof note === 'string' ? `: ${note}` : ''}`);
    } catch (error) {
      this.#counts.failed++;
      process.exitCode = 1;
      console.log(`  FAILED   ${name}\n${error.message.replaceAll(/^/gm, ' '.repeat(13))}`);
    } finally {
      clearTimeout(timer);
    }
  }

  skip(name, reason) {
    this.#counts.skipped++;
    console.log(`  skipped  ${name}: ${reason}`);
  }

  printSummary() {
    const counts = Object.entries(this.#counts).map(([outcome, count]) => `${count} ${outcome}`);
    console.log(`\n${counts.join(', ')}, in ${Math.round(process.uptime())} s.`);
  }
}

/** Asserts that `actual` has all of `expected`. An object may have more fields, but a list no more items. */
export function assertIncludes(actual, expected, name) {
  const found = differences(actual, expected, name);
  if (found.length > 0) throw new Error(found.slice(0, 5).join('\n'));
}

function differences(actual, expected, path) {
  const show = (value) => String(JSON.stringify(value)).slice(0, 300);
  const unequal = [`${path} is ${show(actual)}, and should be ${show(expected)}.`];
  if (!isObject(actual) || !isObject(expected)) return actual === expected ? [] : unequal;
  if (Array.isArray(expected) && actual.length !== expected.length) return unequal;
  return Object.entries(expected).flatMap(([key, value]) =>
    differences(actual[key], value, `${path}.${key}`),
  );
}

const isObject = (value) => typeof value === 'object' && value !== null;
