import { describe } from 'vitest';
import { isolationTests } from './isolation.js';
import { lacksBubblewrap } from './rig.js';

describe.skipIf(process.getuid?.() !== 0 || (await lacksBubblewrap()))('bubblewrap as root', isolationTests);
