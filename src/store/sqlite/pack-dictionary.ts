/**
 * What most records and events have in common. Every pack is deflated against this text, so it is part of the stored
 * format: with one character changed, no pack could be read.
 */
export const PACK_DICTIONARY =
  Buffer.from(`{"type":"reasoning","id":"rs_","summary":[{"type":"summary_text","text":""}],"encrypted_content":null,"content":[]}
{"type":"Reasoning","summary_text":[],"raw_content":[]}{"type":"commandExecution","command":"/bin/bash -c ","commandActions":[],"aggregatedOutput":"exitCode":0,"processId":
{"type":"CommandExecution","command":["/bin/bash","-c",],"cwd":"file:///","parsed_cmd":[{"type":"unknown","cmd":"source":"unified_exec_startup","aggregated_output":"exit_code":0,
{"type":"waiter.opened","waiter":{"kind":"approval","input":"reason":null,"threadId":"callId":"durable":true,"createdAtMs":"deadlineAtMs":null}{"type":"waiter.resolved","resolution":{"status":"answered","answer":{"decision":"accept"},"by":null,
{"type":"token_count","info":{"total_token_usage":{"input_tokens":0,"cached_input_tokens":0,"cache_write_input_tokens":0,"output_tokens":0,"reasoning_output_tokens":0,"total_tokens":0},"last_token_usage":{"type":"usage.updated","usage":{"total":"last":"modelContextWindow":null}
"type":"event_msg","payload":{"type":"task_started","turn_id":"","started_at":,"model_context_window":null,"collaboration_mode_kind":"default"}}
"type":"turn_context","payload":{"turn_id":"","cwd":"/","approval_policy":"on-request","sandbox_policy":{"type":"read-only"},"model":"","collaboration_mode":{"mode":"default","settings":{"model":"","reasoning_effort":null,"developer_instructions":null}},"effort":null,"summary":"auto","threadloom":true}}
"type":"response_item","payload":{"type":"message","role":"user","content":[{"type":"input_text","text":""}],"id":"msg_
"item":{"type":"UserMessage","id":"","content":[{"type":"text","text":"","text_elements":[]}]},"started_at_ms":
"type":"response_item","payload":{"type":"function_call","call_id":"call_","name":"","arguments":"{}","id":"fc_
"type":"response_item","payload":{"type":"function_call_output","call_id":"call_","output":"","id":"fco_
"item":{"type":"DynamicToolCall","id":"call_","namespace":null,"tool":"","arguments":{},"status":"completed","success":true,"content_items":[{"type":"inputText","text":""}],"duration":{"secs":0,"nanos":000000}},"started_at_ms":
"type":"response_item","payload":{"type":"message","id":"msg_","role":"assistant","content":[{"type":"output_text","text":""}],"internal_chat_message_metadata_passthrough":{"turn_id":""}}}
{"timestamp":"20","ordinal":,"type":"event_msg","payload":{"type":"item_completed","thread_id":"","turn_id":"","item":{"type":"AgentMessage","id":"msg_","content":[{"type":"Text","text":""}]},"started_at_ms":,"completed_at_ms":}}
"type":"event_msg","payload":{"type":"task_complete","turn_id":"","last_agent_message":"","started_at":,"completed_at":,"duration_ms":}}
{"type":"turn.started","turnId":"","turn":{"id":"","items":[],"itemsView":"notLoaded","status":"inProgress","error":null,"startedAt":,"completedAt":null,"durationMs":null},"commitId":""}
{"type":"item.started","turnId":"","item":{"type":"userMessage","id":"","clientId":null,"content":[{"type":"text","text":"
"item":{"type":"dynamicToolCall","id":"call_","namespace":null,"tool":"","arguments":{},"status":"inProgress","contentItems":null,"success":null,"durationMs":null},"atMs":
{"type":"item.completed","turnId":"","status":"completed","contentItems":[{"type":"inputText","text":""}],"success":true,"durationMs":
{"type":"turn.completed","turnId":"","turn":{"id":"","items":[{"type":"agentMessage","id":"msg_","text":"","phase":null,"memoryCitation":null,"delivery":null}],"itemsView":"summary","status":"completed","error":null,"startedAt":,"completedAt":,"durationMs":},"usage":{"totalTokens":0,"inputTokens":0,"cachedInputTokens":0,"cacheWriteInputTokens":0,"outputTokens":0,"reasoningOutputTokens":0},"commitId":""}
`)
