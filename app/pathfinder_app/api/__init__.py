"""The API's JSON, shared by the server and the Python client. Points are x,y,z in voxels."""
