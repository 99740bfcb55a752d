/** What sharing a large file adds to a host's peak memory. */
import { randomBytes, randomUUID } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { startChild } from '../support/child.js';
import { figure } from './row.js';

const MIB = 2 ** 20;

export async function share({ rig, defer }) {
  const { settings } = await rig();
  async function peakMegabytes(bytes) {
    const path = `${bytes}.bin`;
    await writeFile(join(settings.workspace, path), randomBytes(bytes));
    const program = new URL('../contenders/sharing-host.js', import.meta.url);
    const host = startChild(program, { ...settings, taskQueue: randomUUID(), path });
    defer(() => host.kill());
    return (await host.ready) / 1e6;
  }
  const [small, large] = [await peakMegabytes(MIB), await peakMegabytes(100 * MIB)];
  const rows = [figure('host’s peak, sharing 1 MiB', small, 'MB'), figure('sharing 100 MiB', large, 'MB')];
  return { data: { small, large }, rows };
}
