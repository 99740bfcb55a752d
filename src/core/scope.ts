/** Who is calling. The host supplies it and is trusted, so it is not verified. */
export interface Scope {
  tenantId: string;
  /** The calling agent. */
  agentId: string;
  /** Needed by everything but reads by exact ID. */
  chatId?: string | undefined;
  /** Stored for the audit. It never decides who sees what. */
  sessionId?: string | undefined;
}

export interface StoredScope {
  tenant_id: string;
  agent_id: string;
  chat_id: string;
  session_id?: string;
}

export function toScope({ tenant_id, agent_id, chat_id, session_id }: StoredScope): Scope {
  const scope = { tenantId: tenant_id, agentId: agent_id, chatId: chat_id };
  return session_id === undefined ? scope : { ...scope, sessionId: session_id };
}
