//! The ops that TensorFlow calls not differentiable. A gradient stops at them without an error.

use crate::Rules;

/// Names, separated by spaces.
const FAMILIES: &[&str] = &[
    // Comparisons, logic and bits.
    "ApproximateEqual BitwiseAnd BitwiseOr BitwiseXor Equal Greater GreaterEqual Invert LeftShift
     Less LessEqual LogicalAnd LogicalNot LogicalOr NotEqual PopulationCount RightShift",
    // Shapes, and tensors made from little more.
    "BroadcastGradientArgs ConcatOffset Const InvertPermutation LinSpace OneHot OnesLike
     RaggedRange Range Rank Shape ShapeN Size ZerosLike",
    // Barriers, checks and clocks.
    "Assert StopGradient Timestamp",
    // Variables.
    "Assign AssignAdd AssignSub ScatterAdd ScatterDiv ScatterMul ScatterNdAdd ScatterNdSub
     ScatterNdUpdate ScatterSub VarIsInitializedOp VariableShape",
    // Containers.
    "EmptyTensorMap Stack StackClose StackPop StackPush TensorArrayCloseV3 TensorArrayGradV3
     TensorArrayGradWithShape TensorArraySizeV3 TensorArrayV3 TensorListConcatLists
     TensorListElementShape TensorListLength TensorListPushBackBatch",
    // Queues and datasets.
    "QueueClose QueueDequeue QueueDequeueMany QueueDequeueUpTo QueueEnqueue QueueEnqueueMany
     QueueSize ReduceDataset",
    // Tables.
    "HashTable HashTableV2 InitializeTable InitializeTableFromTextFile
     InitializeTableFromTextFileV2 InitializeTableV2 LookupTableFind LookupTableFindV2
     LookupTableInsert LookupTableInsertV2 LookupTableSize LookupTableSizeV2
     MutableDenseHashTable MutableDenseHashTableV2 MutableHashTable MutableHashTableOfTensors
     MutableHashTableOfTensorsV2 MutableHashTableV2",
    // Random numbers.
    "Multinomial ParameterizedTruncatedNormal RandomShuffle RandomStandardNormal RandomUniform
     StatelessMultinomial StatelessRandomBinomial StatelessRandomNormal StatelessRandomNormalV2
     StatelessRandomPoisson StatelessRandomUniform StatelessRandomUniformFullInt
     StatelessRandomUniformFullIntV2 StatelessRandomUniformInt StatelessRandomUniformIntV2
     StatelessRandomUniformV2 StatelessTruncatedNormal StatelessTruncatedNormalV2 TruncatedNormal",
    // Text.
    "AsString DecodeBase64 DecodePaddedRaw DecodeRaw EncodeBase64 ParseTensor ReduceJoin
     RegexReplace SerializeTensor StringJoin StringSplit StringToHashBucket
     StringToHashBucketFast StringToHashBucketStrong StringToNumber",
    // Sparse tensors, sets and decoders.
    "CTCBeamSearchDecoder CTCGreedyDecoder DenseToDenseSetOperation DenseToSparseSetOperation
     EditDistance SetSize SparseAddGrad SparseConcat SparseToSparseSetOperation",
    // Images.
    "DrawBoundingBoxes ExtractGlimpse HSVToRGB NonMaxSuppression NonMaxSuppressionV2
     NonMaxSuppressionWithOverlaps ResizeBilinearGrad",
    // The gradients of fake quantisation.
    "FakeQuantWithMinMaxArgsGradient FakeQuantWithMinMaxVarsGradient
     FakeQuantWithMinMaxVarsPerChannelGradient",
    // Summaries.
    "AudioSummaryV2 HistogramSummary ImageSummary MergeSummary ScalarSummary TensorSummary
     TensorSummaryV2",
];

pub(super) fn register(rules: &mut Rules) {
    for op in FAMILIES.iter().flat_map(|ops| ops.split_whitespace()) {
        rules.not_differentiable(&[op]);
    }
}
