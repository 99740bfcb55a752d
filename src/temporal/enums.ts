import proto from '@temporalio/proto';

const enums = proto.temporal.api.enums.v1;

export const WORKFLOW_STATUS = {
  running: enums.WorkflowExecutionStatus.WORKFLOW_EXECUTION_STATUS_RUNNING,
  completed: enums.WorkflowExecutionStatus.WORKFLOW_EXECUTION_STATUS_COMPLETED,
  cancelled: enums.WorkflowExecutionStatus.WORKFLOW_EXECUTION_STATUS_CANCELED,
};
export const ACTIVITY_SCHEDULED = enums.PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED;
export const CLOSE_EVENT_ONLY = enums.HistoryEventFilterType.HISTORY_EVENT_FILTER_TYPE_CLOSE_EVENT;
export const REJECT_IF_CLOSED = enums.QueryRejectCondition.QUERY_REJECT_CONDITION_NOT_OPEN;
