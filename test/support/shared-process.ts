/** Runs before each test file that shares its process. Vitest itself restores spies between files. */
import { afterAll, vi } from 'vitest';

afterAll(() => void vi.unstubAllEnvs());
