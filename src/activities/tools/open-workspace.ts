import { posix } from 'node:path';
import { LRUCache } from 'lru-cache';
import { KIB, MIB } from '../../core/limits/limits.js';
import type { Output } from '../../core/public-data.js';
import type { WorkspaceRef } from '../../core/stored/workspace.js';
import { quote } from '../../core/text/text.js';
import {
  clashWith,
  type ManifestEntry,
  filesAt,
  fitsOutputLimits,
  type Manifest,
  type OutputLimits,
  saveManifest,
} from '../../files/manifest.js';
import { cleanPath, parentsOf, pathFault, spelling } from '../../files/paths.js';
import { readBlob, refOf, streamBlob } from '../../store/blobs.js';
import type { Store } from '../../store/store.js';
import { ToolError } from './tool-error.js';

const FETCH_AHEAD = 16;

/** A small file is fetched whole, and once for all the calls of a reply. */
const isSmall = (file: File): boolean => file.size_bytes <= 256 * KIB;

export interface WorkspaceChange {
  workspace: WorkspaceRef;
  /** Each file that was written, once, as it was left. */
  written: Output[];
  deleted: string[];
}

/** Removes a leading `/workspace`, the path at which commands see the workspace, from a path or a glob. */
export function withoutMountPoint(path: string): string {
  return path.replace(/^\/+workspace(\/|$)/, '/');
}

export interface File extends ManifestEntry {
  path: string;
}

/** A workspace, held in memory while one reply's calls run. Paths are as a model wrote them; mistakes throw `ToolError`. */
export class OpenWorkspace {
  readonly manifest: Map<string, ManifestEntry>;
  private readonly written = new Map<string, Output>();
  private readonly deleted = new Set<string>();
  private readonly small = new LRUCache<string, Buffer>({ maxSize: 16 * MIB });

  constructor(
    readonly store: Store,
    private readonly before: Manifest,
    readonly limits: OutputLimits,
    private readonly signal: AbortSignal,
  ) {
    this.manifest = new Map(before);
  }

  find(asked: string): File | undefined {
    const path = this.resolve(asked);
    const entry = this.manifest.get(path);
    return entry && { ...entry, path };
  }

  file(asked: string): File {
    const found = this.find(asked);
    if (found) return found;
    // Release 0.1 took `/workspace/a` for `workspace/a`, and a run may have written it so.
    const nested = asked.startsWith('/workspace/') ? this.find(asked.slice(1)) : undefined;
    if (nested) return nested;
    const path = this.resolve(asked);
    if (path === '' || filesAt(this.manifest, path).length > 0) {
      throw new ToolError(`${quote(asked)} is a folder. List its files with Glob.`);
    }
    throw this.missing(path);
  }

  /** The files at or below a path, sorted, each with its name from there. */
  filesBelow(asked: string): (File & { name: string })[] {
    const base = this.resolve(asked);
    const files = filesAt(this.manifest, base);
    if (files.length === 0 && base !== '') throw this.missing(base);
    const depth = base === '' ? 0 : base.split('/').length;
    return files.map(([path, entry]) => {
      return { ...entry, path, name: path.split('/').slice(depth).join('/') || posix.basename(path) };
    });
  }

  /** The same files, with the small ones fetched concurrently: one at a time, S3 would take minutes. */
  async *fetchingAhead(files: File[]): AsyncGenerator<File> {
    for (let from = 0; from < files.length; from += FETCH_AHEAD) {
      const group = files.slice(from, from + FETCH_AHEAD);
      await Promise.all(group.filter(isSmall).map((file) => this.bytes(file)));
      yield* group;
    }
  }

  async *chunks(file: File): AsyncGenerator<Buffer> {
    if (isSmall(file)) {
      yield await this.bytes(file);
      return;
    }
    for await (const chunk of streamBlob(this.store, file.sha256)) {
      this.signal.throwIfAborted();
      yield chunk;
    }
  }

  async bytes(file: File): Promise<Buffer> {
    const bytes = this.small.get(file.sha256) ?? (await readBlob(this.store, file.sha256));
    if (isSmall(file)) this.small.set(file.sha256, bytes, { size: bytes.length + KIB });
    return bytes;
  }

  /** Returns the path that the file has in the workspace. */
  async write(asked: string, bytes: Buffer): Promise<string> {
    const path = this.resolve(asked);
    if (!this.manifest.has(path)) this.checkNewName(asked, path);
    const { executable } = this.manifest.get(path) ?? {};
    const entry: ManifestEntry = { ...refOf(bytes), written: true, ...(executable && { executable }) };
    const others = [...this.manifest].filter(([name]) => name !== path).map(([, other]) => other);
    if (!fitsOutputLimits([...others, entry], this.limits)) {
      const { maxFiles, maxBytes } = this.limits;
      throw new ToolError(
        `Not written: the limit is ${maxFiles} written files, of ${maxBytes} bytes together. Replace or shorten one that you wrote.`,
      );
    }
    await this.store.put(bytes);
    this.takeIn({ written: new Map([[path, entry]]), deleted: [] });
    return path;
  }

  delete(asked: string): void {
    this.takeIn({ written: new Map(), deleted: [this.file(asked).path] });
  }

  /** Applies changes to the manifest. The caller has checked them and stored their content. */
  takeIn({ written, deleted }: { written: Manifest; deleted: string[] }): void {
    for (const path of deleted) {
      this.manifest.delete(path);
      this.written.delete(path);
      if (this.before.has(path)) this.deleted.add(path);
    }
    for (const [path, entry] of written) {
      this.manifest.set(path, entry);
      this.written.set(path, { path, sha256: entry.sha256, size_bytes: entry.size_bytes });
      this.deleted.delete(path);
    }
  }

  /** Stores the manifest, unless nothing has changed. */
  async save(): Promise<WorkspaceChange | undefined> {
    if (this.written.size === 0 && this.deleted.size === 0) return undefined;
    const workspace = await saveManifest(this.store, this.manifest, { cached: true });
    return { workspace, written: [...this.written.values()], deleted: [...this.deleted] };
  }

  private checkNewName(asked: string, path: string): void {
    if (path === '' || /[/\\]$/.test(asked)) {
      throw new ToolError(`${quote(asked)} names a folder. Give a file's path; its folders come with it.`);
    }
    if (/\p{Cc}/u.test(path)) throw new ToolError(`${quote(asked)} holds a control character.`);
    const clash = clashWith(this.manifest, path);
    if (clash !== undefined) {
      throw new ToolError(
        `A file and a folder cannot share a name, and there is a file ${quote(clash)}. Choose another path.`,
      );
    }
  }

  /** The workspace's own spelling of a path, or of as much of it as exists. */
  private resolve(asked: string): string {
    if (this.manifest.has(asked)) return asked;
    const relative = withoutMountPoint(asked.replaceAll('\\', '/')).replace(/^\/+/, '') || '.';
    const fault = pathFault(relative);
    if (fault !== undefined) throw new ToolError(`${quote(asked)} ${fault}.`);
    const path = cleanPath(relative);
    if (this.manifest.has(path) || path.normalize('NFC') === path.normalize('NFD')) return path;

    const names = [...this.manifest.keys()].flatMap((name) => [...parentsOf(name), name]);
    const known = new Map(names.map((name) => [spelling(name), name]));
    for (const start of [...parentsOf(path), path].reverse()) {
      const found = known.get(spelling(start));
      if (found !== undefined) return found + path.slice(start.length);
    }
    return path;
  }

  private missing(path: string): ToolError {
    const stem = (name: string) => posix.parse(name).name.toLowerCase();
    const alike = [...this.manifest.keys()].filter((name) => stem(name) === stem(path)).slice(0, 3);
    const advice =
      alike.length > 0 ? `Did you mean ${alike.map(quote).join(' or ')}?` : 'List its files with Glob "**".';
    return new ToolError(
      `${quote(path)} does not exist in the workspace${this.manifest.size === 0 ? ', which is empty.' : `. ${advice}`}`,
    );
  }
}
