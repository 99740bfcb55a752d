/** A worker agent's files: the hash of the blob that lists them, with their number and total size. */
export interface WorkspaceRef {
  hash: string;
  files: number;
  bytes: number;
}

/** The files that a delegation was given. */
export interface Seed {
  workspace: WorkspaceRef;
  /** In copy order. */
  paths: string[];
}
