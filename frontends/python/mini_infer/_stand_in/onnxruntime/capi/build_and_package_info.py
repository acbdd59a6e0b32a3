"""The release whose interface this is. The folder with the metadata has the same number."""

package_name = "onnxruntime"
__version__ = "1.32.0"
