#pragma once

// The figures that docs/scheduling.md and docs/speculation.md promise. Change them together.
namespace ternd {

// While any sequence is generating, a step takes at most the longer of these two.
inline constexpr double kStepLimitSeconds = 0.1;
inline constexpr double kStepLimitPlainSteps = 3;

// Prompts have half of the time in a step of two plain steps. Where the limit allows, a step with
// prompt rows is not cut below this figure, whose slack makes up for steps that must be shorter.
inline constexpr double kFairMixedPlainSteps = 2.25;
inline constexpr int kTurnsPerOldestTurn = 4;  // a user's oldest prompt gets one turn in so many

// Beside another model's streams, a turn has at least this share of that limit for its prompts.
inline constexpr double kLeastTurnShare = 1.0 / 3;

// A step of prompts alone takes the longer of these two.
inline constexpr double kPromptStepSeconds = 0.5;
inline constexpr int kPromptStepRows = 64;

// Copies to and from RAM may lengthen a step by this much while any sequence is generating.
inline constexpr double kCopySecondsBesideStreams = 0.025;
inline constexpr double kSlightCopySeconds = 0.005;  // a step with more copies has no drafts

inline constexpr int kTurnTokens = 16;   // a prompt gets this many consecutive rows of a step
inline constexpr int kShortestRun = 16;  // tokens or steps for which a sequence keeps its slot
inline constexpr int kBegunSequencesPerSlot = 3;  // of one tenant, among which its users alternate

inline constexpr double kRecomputedPerServedToken = 0.03;  // the work that pauses may waste
inline constexpr int kLoadedPerRecomputedToken = 16;  // tokens from RAM that count as one computed

inline constexpr double kReservedSeconds = 600;  // for which an absent tenant keeps its cache share
inline constexpr double kSwappedHostShare = 0.5;  // of a tenant's RAM, for its paused sequences

// Within a prompt, the tiers below the pool get a snapshot at each multiple of this position.
inline constexpr int kLowerSnapshotTokens = 4096;
inline constexpr double kDiskPatienceSeconds = 5;  // a disk this long silent is taken to have hung

// Bounds the encoded rows of pictures that are kept for later requests.
inline constexpr int kKeptPictureBytes = 64 << 20;

inline constexpr double kNeighbourSpeed = 0.9;    // of plain decoding; aimed at to guarantee 0.8
inline constexpr double kTrialTimeShare = 0.005;  // of the engine's time, to test an idle drafter

// A batch of kBusySequences or more may waste this share of its time on drafts that do not pay.
inline constexpr int kBusySequences = 5;
inline constexpr double kWastedTimeShare = 0.004;

}  // namespace ternd
