// The candidates are sorted into lists: one for each class of an image, or, where the rules tie the
// classes together, one for the image. Each list is then walked by itself.
#include <optional>

#include "kernels/cuda/detection/greedy_walk.cuh"
#include "kernels/cuda/detection/positions.h"

namespace mini_infer::cuda {
namespace {

// What all the classes of an image have kept, as one list.
struct KeptKeys {
  Runs<Key> lists;
  int classes;
  int room;

  __device__ Key operator()(int image, int index) const {
    const int list = image * classes + index / room;
    return index % room < lists.counts[list] ? lists[list][index % room] : 0;
  }
};

__global__ void write_detections_kernel(int total, Candidates candidates, Runs<Key> best,
                                        Detections out) {
  wait_for_previous_kernel();
  const int position = global_thread_index();
  if (position >= total) {
    return;
  }
  const Suppression& work = candidates.work;
  const int image = position / static_cast<int>(work.rules.most_results);
  const int place = position % static_cast<int>(work.rules.most_results);

  Corners box = {};
  float score = 0;
  int label = out.filling_label;
  int index = -1;
  if (place < best.counts[image]) {
    const Key key = best[image][place];
    const int anchor = candidates.anchor_of(key);
    label = candidates.label_of(key);
    index = work.has_box_for_each_class ? label * work.anchors + anchor : anchor;
    box = decoded_box(work, image, anchor, label);
    score = work.scores[image * work.anchors * work.classes + index_of(key)];
    score = out.applies_sigmoid ? 1 / (1 + expf(-score)) : score;
  }

  const auto put = [](auto* output, int64_t at, auto value) {
    if (output != nullptr) {
      output[at] = value;
    }
  };
  int64_t at = int64_t{position} * (out.has_score_after_box ? 5 : 4);
  for (const float coordinate : {box.x, box.y, box.z, box.w}) {
    put(out.boxes, at++, out.clips_boxes ? lower(higher(coordinate, 0), 1) : coordinate);
  }
  put(out.has_score_after_box ? out.boxes : nullptr, at, score);
  put(out.scores, position, score);
  put(out.labels, position, label);
  put(out.labels_as_floats, position, label);
  put(out.indices, position, index);
  put(place == 0 ? out.counts : nullptr, image, best.counts[image]);
}

__global__ void write_rows_kernel(Candidates candidates, Runs<Key> lists, int64_t* rows) {
  wait_for_previous_kernel();
  const int list = blockIdx.x;
  const int start = lists.counts[list];
  for (int place = threadIdx.x; start + place < lists.counts[list + 1]; place += blockDim.x) {
    int64_t* row = rows + 3 * int64_t{start + place};
    row[0] = list / candidates.lists_of_image;
    row[1] = list % candidates.lists_of_image;
    row[2] = candidates.anchor_of(lists[list][place]);
  }
}

bool ties_classes_together(const DetectionRules& rules) {
  return rules.mixes_classes || rules.most_candidates != DetectionRules::kAll;
}

// The lists, in their workspace.
struct Lists {
  Candidates candidates;
  int count;
  Scratch scratch;
  Ranking<Key> ranking;
  GreedyWalk walk;

  explicit Lists(const Suppression& work)
      : candidates{work, ties_classes_together(work.rules) ? 1 : to_index(work.classes)},
        count(to_index(work.images * candidates.lists_of_image)),
        scratch(work.workspace),
        ranking(count,
                ties_classes_together(work.rules) ? work.anchors * work.classes : work.anchors,
                std::min(work.rules.most_candidates, work.rules.most_of_a_class), scratch),
        walk(count, ranking.result().room, work.rules.most_results, scratch) {
    to_index(work.anchors * work.classes);
  }

  // For the best of each image, unless it has but one list.
  std::optional<Ranking<Key>> ranking_of_classes() {
    const Suppression& work = candidates.work;
    if (candidates.lists_of_image == 1 || work.has_classes_first) {
      return std::nullopt;
    }
    return Ranking<Key>(work.images, work.classes * walk.most_kept(), work.rules.most_results,
                        scratch);
  }

  void suppress(cudaStream_t stream) const {
    ranking.run(candidates, stream);
    walk.run(candidates, ranking.result(), stream);
  }
};

}  // namespace

size_t workspace_bytes(const Suppression& suppression) {
  Lists lists(suppression);
  lists.ranking_of_classes();
  return lists.scratch.bytes();
}

void find_detections(const Suppression& suppression, const Detections& detections,
                     cudaStream_t stream) {
  Lists lists(suppression);
  lists.suppress(stream);

  Runs<Key> best = lists.ranking.result();
  if (const std::optional<Ranking<Key>> ranking = lists.ranking_of_classes()) {
    ranking->run(KeptKeys{best, lists.candidates.lists_of_image, lists.walk.most_kept()}, stream);
    best = ranking->result();
  }

  const int total = to_index(suppression.images * to_index(suppression.rules.most_results));
  launch(write_detections_kernel, thread_per_item(total), stream, total, lists.candidates, best,
         detections);
}

int64_t suppress_each_class(const Suppression& suppression, cudaStream_t stream) {
  const Lists lists(suppression);
  to_index(int64_t{lists.count} * lists.walk.most_kept());
  lists.suppress(stream);
  return accumulate_counts(lists.ranking.result().counts, lists.count, stream);
}

void write_kept_rows(const Suppression& suppression, int64_t* rows, cudaStream_t stream) {
  const Lists lists(suppression);
  launch(write_rows_kernel, {dim3(lists.count), dim3(kBlockThreads)}, stream, lists.candidates,
         lists.ranking.result(), rows);
}

}  // namespace mini_infer::cuda
