import { DEFAULT_LIMITS } from '../../core/limits/limits.js';

export interface ApiKey {
  key: string;
  /** Without it, the key acts for the tenant that each request names. */
  tenantId?: string | undefined;
}

export interface Webhook {
  url: string;
  /** Base64, with or without `whsec_` before it. */
  secret: string;
  /** Without it, every tenant may use the webhook. */
  tenantId?: string | undefined;
}

/** What one process takes on. A tenant may hold three quarters of each count, so some is left for the others. */
export interface HttpLimits {
  /** Requests under way, which are mostly event streams and waits. */
  openRequests: number;
  openUploads: number;
  /** The files of one upload together. */
  uploadBytes: number;
  uploadFiles: number;
}

export const HTTP_LIMITS: HttpLimits = {
  openRequests: 4000,
  openUploads: 64,
  uploadBytes: DEFAULT_LIMITS.maxBytes,
  uploadFiles: DEFAULT_LIMITS.maxFiles,
};

export interface HttpSettings {
  keys: readonly ApiKey[];
  /** By the name that `notify` gives. */
  webhooks: Record<string, Webhook>;
  limits: HttpLimits;
  /** Told of each fault that no client can fix. */
  onError: (error: Error) => void;
}
