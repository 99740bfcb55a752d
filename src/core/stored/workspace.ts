/** A worker agent's files: the hash of the blob that lists them, with their number and total size. */
export interface WorkspaceRef {
  hash: string;
  files: number;
  bytes: number;
}

/** The files that a delegation was given. */
export interface Seed {
  workspace: WorkspaceRef;
  /** In copy order. Empty for a large share: the worker works the order out from `share_in`. */
  paths: string[];
  /** Set when the host has applied the `.gitignore` files on its disk. */
  gitignore?: true;
}
