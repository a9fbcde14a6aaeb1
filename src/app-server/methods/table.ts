import type { Method } from "../method.ts"
import { initialize } from "./initialize.ts"
import { injectItems, readItems } from "./items.ts"
import { listLoadedThreads, listThreads, searchThreads } from "./list.ts"
import * as lookUps from "./look-ups.ts"
import { archive, deleteThread, revert, rollback, setName, unarchive, updateSettings } from "./manage.ts"
import { updateMetadata } from "./metadata.ts"
import { forkThread, resumeThread, startThread, unsubscribe } from "./open.ts"
import { addToQueue, deleteFromQueue, listQueue, reorderQueue, startQueued, updateQueued } from "./queue.ts"
import { listItems, listTurns, readThread } from "./read.ts"
import { updateTurnSettings } from "./turn-settings.ts"
import { compact, interruptTurn, runShellCommand, startReview, startTurn, steerTurn } from "./turns.ts"

/** All that a client may call. */
export const methods: ReadonlyMap<string, Method> = new Map([
  ["initialize", initialize],

  ["thread/read", readThread],
  ["thread/turns/list", listTurns],
  ["thread/items/list", listItems],
  ["thread/items/read", readItems],
  ["thread/list", listThreads],
  ["thread/search", searchThreads],
  ["thread/loaded/list", listLoadedThreads],

  ["thread/start", startThread],
  ["thread/resume", resumeThread],
  ["thread/fork", forkThread],
  ["thread/unsubscribe", unsubscribe],

  ["thread/name/set", setName],
  ["thread/metadata/update", updateMetadata],
  ["thread/settings/update", updateSettings],
  ["thread/archive", archive],
  ["thread/unarchive", unarchive],
  ["thread/delete", deleteThread],
  ["thread/rollback", rollback],
  ["thread/revert", revert],
  ["thread/inject_items", injectItems],

  ["turn/start", startTurn],
  ["turn/steer", steerTurn],
  ["turn/interrupt", interruptTurn],
  ["turn/settings/update", updateTurnSettings],
  ["thread/compact/start", compact],
  ["thread/shellCommand", runShellCommand],
  ["review/start", startReview],

  ["thread/queue/add", addToQueue],
  ["thread/queue/list", listQueue],
  ["thread/queue/update", updateQueued],
  ["thread/queue/delete", deleteFromQueue],
  ["thread/queue/reorder", reorderQueue],
  ["thread/queue/start", startQueued],

  ["account/read", lookUps.readAccount],
  ["model/list", lookUps.listModels],
  ["config/read", lookUps.readConfig],
  ["configRequirements/read", lookUps.readRequirements],
  ["permissionProfile/list", lookUps.listPermissionProfiles],
  ["collaborationMode/list", lookUps.listCollaborationModes],
  ["skills/list", lookUps.listSkills],
  ["hooks/list", lookUps.listHooks],
  ["thread/goal/get", lookUps.getGoal],
  ["thread/backgroundTerminals/list", lookUps.listBackgroundTerminals],
])
