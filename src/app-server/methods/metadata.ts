import * as z from "zod"
import { ThreadEphemeral } from "../../protocol/errors.ts"
import { refusal } from "../errors.ts"
import { gitInfoAsMetadata } from "../git-info.ts"
import { threadMethod } from "../method.ts"
import { threadParams, wireThread } from "./shapes.ts"

/** Null clears the field, and one that is left out stays. */
const gitField = z.string().trim().max(4096).nullish()

export const updateMetadata = threadMethod(
  threadParams.extend({
    gitInfo: z.object({ sha: gitField, branch: gitField, originUrl: gitField }).nullish(),
    projectId: z.string().nullish(),
    daybreakEnabled: z.boolean().nullish(),
  }),
  async ({ threadId, gitInfo, projectId, daybreakEnabled }, call) => {
    if ((gitInfo ?? projectId ?? daybreakEnabled) == null) {
      throw refusal("thread metadata update must include at least one field")
    }
    if (gitInfo && Object.keys(gitInfo).length === 0) throw refusal("gitInfo must include at least one field")
    const [blank] = Object.entries(gitInfo ?? {}).find(([, value]) => value === "") ?? []
    if (blank) throw refusal(`gitInfo.${blank} must not be empty`)
    // There are no projects. An empty id takes the thread out of its project.
    if (projectId) throw refusal(`project not found: ${projectId}`)
    const thread = await call.runtime.read(threadId)
    if (thread.ephemeral) throw new ThreadEphemeral({ threadId: thread.id })
    if (gitInfo) await call.runtime.update(threadId, { metadata: gitInfoAsMetadata(gitInfo) })
    return { thread: await wireThread(threadId, call) }
  },
)
