import { describe } from 'vitest';
// Loaded while this process can still read the checkout.
import '../../src/sandbox/bubblewrap/bubblewrap.js';
import { isolationTests } from './isolation.js';
import { lacksBubblewrap } from './rig.js';

// Each test file has a process of its own, so this one can give up root for good.
if (process.getuid?.() === 0) {
  process.setgroups!([]);
  process.setgid!(54321);
  process.setuid!(54321);
}

describe.skipIf(await lacksBubblewrap())('bubblewrap as an ordinary user', isolationTests);
