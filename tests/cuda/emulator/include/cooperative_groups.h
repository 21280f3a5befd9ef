// Stands in for CUDA's header of this name.
#pragma once

// NOLINTBEGIN: the names are CUDA's.
namespace cooperative_groups {

struct grid_group {
  void sync() const;
};

inline grid_group this_grid() { return {}; }

}  // namespace cooperative_groups
// NOLINTEND
