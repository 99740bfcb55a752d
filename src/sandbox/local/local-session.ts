import { isUtf8 } from 'node:buffer';
import { createHash } from 'node:crypto';
import { constants, type Stats } from 'node:fs';
import { chmod, lstat, open, utimes, writeFile } from 'node:fs/promises';
import { join, posix } from 'node:path';
import { statsOf } from '../../files/disk.js';
import { parentsOf } from '../../files/paths.js';
import type { SandboxCommand, SandboxEntry, SandboxResult, SandboxSession } from '../sandbox.js';
import type { SandboxSettings } from '../settings.js';
import { createSessionFolder, makeFolder, type SessionFolder, type User } from './session-folder.js';
import { isAscii, placeOf, removeTree, walk } from './walk.js';
import { diskBytesOf, diskCheck, ENTRY_BYTES, LimitWatch } from './watch.js';

/** A command as a runner gets it. The signal also aborts when the command exceeds a limit. */
export interface LocalCommand extends SandboxCommand {
  folder: SessionFolder;
  /** The mounts whose path is not taken by a file of this workspace. */
  mounts: [place: string, source: string][];
  /** The largest that one file may grow. */
  fileBytes: number;
  watch: LimitWatch;
}

export type Runner = (command: LocalCommand) => Promise<SandboxResult>;

/** A file's cached hash. It is valid while the inode, size and ctime are unchanged; a command cannot set ctime. */
interface Known {
  sha256: string;
  ino: number;
  size: number;
  ctimeMs: number;
  diskBytes: number;
}

/** A session in a folder on this machine. It touches the folder only while no command is running. */
export class LocalSession implements SandboxSession {
  private known = new Map<string, Known>();
  private entries: SandboxEntry[] = [];
  /** The folders that were checked or made since the last command. */
  private readonly folders = new Map<string, Promise<void>>();
  private foldersMade = 0;
  /** What the last command left on disk beyond the recorded files. */
  private usedBytes = 0;

  private constructor(
    private readonly folder: SessionFolder,
    private readonly settings: SandboxSettings,
    private readonly runner: Runner,
    private readonly user: User | undefined,
  ) {}

  static async open(settings: SandboxSettings, runner: Runner, user?: User): Promise<LocalSession> {
    return new LocalSession(await createSessionFolder(user), settings, runner, user);
  }

  async write(
    path: string,
    content: AsyncIterable<Uint8Array>,
    { executable }: { executable: boolean },
  ): Promise<void> {
    await this.ensureFolder(posix.dirname(path));
    const place = this.placeOf(path);
    const file = await open(place, 'wx').catch(() => removeTree(place).then(() => open(place, 'wx')));
    try {
      await writeFile(
        file,
        this.remembering(path, content, async () => {
          await file.chmod(executable ? 0o755 : 0o644);
          if (this.user) await file.chown(this.user.uid, this.user.gid);
          return file.stat();
        }),
      );
    } finally {
      await file.close();
    }
  }

  async remove(path: string): Promise<void> {
    this.known.delete(path);
    for (const parent of parentsOf(path)) {
      if (!(await statsOf(this.placeOf(parent)))?.isDirectory()) return;
    }
    await removeTree(this.placeOf(path));
  }

  async run(command: SandboxCommand): Promise<SandboxResult> {
    const { folder } = this;
    const { diskBytes } = this.settings;
    const mounts = await this.prepareMounts();
    this.folders.clear();

    let [maxBytes, largest] = [diskBytes + (this.foldersMade + 2) * ENTRY_BYTES, 0];
    for (const known of this.known.values()) {
      maxBytes += known.diskBytes;
      largest = Math.max(largest, known.size);
    }
    // This marks the folder as in use, and reads the clock that the file system stamps files with.
    await utimes(folder.top, new Date(), new Date());
    const startedAt = (await lstat(folder.top)).ctimeMs;

    const watch = new LimitWatch();
    watch.add('disk', await diskCheck(folder, maxBytes, diskBytes - this.usedBytes));
    const signal = AbortSignal.any([command.signal, watch.signal]);
    const local = { ...command, signal, folder, mounts, fileBytes: diskBytes + largest, watch };
    const { exitCode, exceeded } = await this.runner(local).finally(() => watch.end());

    const total = await this.survey(startedAt);
    this.usedBytes = Math.max(0, total - maxBytes + diskBytes);
    return { exitCode, exceeded: total >= maxBytes ? 'disk' : (watch.exceeded ?? exceeded) };
  }

  list(): Promise<SandboxEntry[]> {
    return Promise.resolve(this.entries.splice(0));
  }

  async *read(path: string): AsyncGenerator<Uint8Array> {
    const place = this.placeOf(path);
    const stats = await lstat(place);
    if (!stats.isFile()) throw new Error(`${path} is not a regular file`);
    if (!(stats.mode & 0o400)) await chmod(place, stats.mode | 0o400);
    const file = await open(place, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
    try {
      yield* this.remembering(path, file.createReadStream({ autoClose: false }), () => file.stat());
    } finally {
      await file.close();
    }
  }

  close(): Promise<void> {
    return removeTree(this.folder.top);
  }

  /** Passes a file's content on, and then notes its hash. */
  private async *remembering(
    path: string,
    content: AsyncIterable<Uint8Array>,
    finish: () => Promise<Stats>,
  ): AsyncGenerator<Uint8Array> {
    const hash = createHash('sha256');
    for await (const chunk of content) {
      hash.update(chunk);
      yield chunk;
    }
    const stats = await finish();
    const { ino, size, ctimeMs } = stats;
    this.known.set(path, { sha256: hash.digest('hex'), ino, size, ctimeMs, diskBytes: diskBytesOf(stats) });
  }

  /** Lists the workspace in one pass of `lstat`, and returns what the session takes on disk. */
  private async survey(startedAt: number): Promise<number> {
    const { workspace, tmp } = this.folder;
    const [entries, known] = [[] as SandboxEntry[], new Map<string, Known>()];
    const unreachable: (string | Buffer)[] = [];
    let total = 0;

    await walk(tmp, { settled: true }, ({ bytes, stats, closed }) => {
      total += diskBytesOf(stats);
      if (closed) unreachable.push(placeOf(tmp, bytes));
    });
    await walk(workspace, { settled: true }, ({ bytes, stats, closed }) => {
      total += diskBytesOf(stats);
      const raw = isAscii(bytes) ? undefined : Buffer.from(bytes, 'latin1');
      const path = raw?.toString() ?? bytes;
      if (closed || (raw && !isUtf8(raw))) {
        unreachable.push(placeOf(workspace, bytes));
        entries.push({ kind: 'other', path });
      } else if (stats.isFile()) {
        const before = this.known.get(path);
        // An edit in the same clock tick as the last one leaves the times as they were.
        const isSame =
          before?.ino === stats.ino &&
          before.size === stats.size &&
          before.ctimeMs === stats.ctimeMs &&
          before.ctimeMs < startedAt;
        if (isSame) known.set(path, before);
        const executable = (stats.mode & 0o100) !== 0;
        entries.push({
          kind: 'file',
          path,
          sizeBytes: stats.size,
          executable,
          sha256: known.get(path)?.sha256,
        });
      } else if (!stats.isDirectory()) {
        entries.push({ kind: 'other', path });
      }
    });
    // These have no usable path, so they could not be removed or measured later.
    for (const place of unreachable) await removeTree(place);
    [this.entries, this.known] = [entries, known];
    return total;
  }

  /** Makes each mount point a real folder, so that mounting follows no link. Skips a mount if a file has its path. */
  private async prepareMounts(): Promise<LocalCommand['mounts']> {
    const free: LocalCommand['mounts'] = [];
    for (const [place, source] of Object.entries(this.settings.mounts)) {
      if ([...parentsOf(place), place].some((path) => this.known.has(path))) continue;
      await this.ensureFolder(place);
      free.push([place, source]);
    }
    return free;
  }

  private ensureFolder(path: string): Promise<void> {
    if (path === '.') return Promise.resolve();
    const ready =
      this.folders.get(path) ??
      this.ensureFolder(posix.dirname(path)).then(async () => {
        const place = this.placeOf(path);
        if ((await statsOf(place))?.isDirectory()) return;
        await removeTree(place);
        await makeFolder(place, this.user);
        this.foldersMade++;
      });
    this.folders.set(path, ready);
    return ready;
  }

  private placeOf(path: string): string {
    if (path.split('/').includes('..')) throw new Error(`${path} leaves the workspace`);
    return join(this.folder.workspace, path);
  }
}
