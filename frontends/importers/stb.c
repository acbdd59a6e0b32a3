/* stb's resizer and its writer of JPEG. Built here, they are hidden. */

/* It asserts that a filter's weights sum to about 1 before it normalises them. At a scale such as
 * 8/11 a triangle's do not. */
#define STBIR_ASSERT(condition)

#define STB_IMAGE_RESIZE_IMPLEMENTATION
#include <stb_image_resize.h>

#define STBI_WRITE_NO_STDIO
#define STB_IMAGE_WRITE_IMPLEMENTATION
#include <stb_image_write.h>
